// The widest vector of the instruction set that this file is compiled for, and a matrix product.
// Only kernels.cpp includes it.
#pragma once

#include "backends/native/layer.h"

namespace pymcts::native::PYMCTS_INSTRUCTIONS {

// kBlockRows rows of two vectors, with the operands, fill the processor's registers.
#if defined(__AVX512F__)
inline constexpr int kLanes = 16, kBlockRows = 12;
#elif defined(__AVX2__)
inline constexpr int kLanes = 8, kBlockRows = 6;
#elif defined(__aarch64__)
inline constexpr int kLanes = 4, kBlockRows = 12;
#else
inline constexpr int kLanes = 4, kBlockRows = 6;
#endif

using Vector [[gnu::vector_size(kLanes * sizeof(float)), gnu::may_alias]] = float;

// The address is a multiple of the vector's size.
inline Vector& at(float* address) { return *reinterpret_cast<Vector*>(address); }
inline const Vector& at(const float* address) { return *reinterpret_cast<const Vector*>(address); }

// These two keep NaN, as torch does.
inline Vector relu(Vector x) { return Vector{} > x ? Vector{} : x; }

template <class Numbers>
Numbers larger(Numbers a, Numbers b) {
  return ((b > a) | (b != b)) ? b : a;  // NOLINT(misc-redundant-expression)
}

// Each sum is formed in the same order whatever the block, so no row depends on the others.
template <int kRows, int kVectors>
void multiply_block(const Product& product, int row, int column) {
  Vector sums[kRows][kVectors] = {};
  const float* a = product.a + row * product.a_row;
  const float* b = product.b + column;
  ptrdiff_t b_row = product.columns;
  if (product.panel_rows != 0) {
    const int first = column / kPanel * kPanel;
    b += ptrdiff_t{first} * (product.panel_rows - 1);
    b_row = b_row - first < kPanel ? b_row - first : kPanel;
  }
  for (int k = 0; k < product.depth; ++k, a += product.a_step, b += b_row) {
#pragma GCC unroll 12
    for (int r = 0; r < kRows; ++r) {
#pragma GCC unroll 2
      for (int v = 0; v < kVectors; ++v) sums[r][v] += a[r * product.a_row] * at(b + v * kLanes);
    }
  }
  const ptrdiff_t columns = product.columns;
  const bool accumulate = product.accumulate;
  float* c = product.c + row * columns + column;
#pragma GCC unroll 12
  for (int r = 0; r < kRows; ++r) {
#pragma GCC unroll 2
    for (int v = 0; v < kVectors; ++v) {
      Vector& out = at(c + r * columns + v * kLanes);
      out = accumulate ? out + sums[r][v] : sums[r][v];
    }
  }
}

// Takes the tallest blocks that fit, and lower ones for the rows that are left.
template <int kRows, int kVectors>
void multiply_columns(const Product& product, int row, int column) {
  for (; row + kRows <= product.rows; row += kRows) {
    multiply_block<kRows, kVectors>(product, row, column);
  }
  if constexpr (kRows > 1) {
    constexpr int kLower = kRows > 4 ? (kRows - 1) / 4 * 4 : kRows - 1;
    if (row < product.rows) multiply_columns<kLower, kVectors>(product, row, column);
  }
}

inline void multiply(const Product& product) {
  int column = 0;
  for (; column + 2 * kLanes <= product.columns; column += 2 * kLanes) {
    multiply_columns<kBlockRows, 2>(product, 0, column);
  }
  if (column < product.columns) multiply_columns<kBlockRows, 1>(product, 0, column);
}

}  // namespace pymcts::native::PYMCTS_INSTRUCTIONS

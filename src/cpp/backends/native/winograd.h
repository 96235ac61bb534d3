// A 3 x 3 convolution by Winograd's method, forwards and backwards, with channels in the vectors'
// lanes. Along each axis, a tile's outputs are A'[(G kernel) * (B' window)]. net.cpp applies G.
// Only kernels.cpp includes this file.
#pragma once

#include "backends/native/vector.h"

namespace pymcts::native::PYMCTS_INSTRUCTIONS {

// The transforms along one axis of a tile, each in place on x[0], x[n], x[2n] and so on.
template <int kTile>
struct Axis;

// Interpolates at 0, 1, -1, 2 and infinity.
template <>
struct Axis<3> {
  template <int n>
  [[gnu::always_inline]] static void window_to_points(Vector* x) {  // B'
    const Vector a = x[0], b = x[n], c = x[2 * n], d = x[3 * n], e = x[4 * n], odd = d - b;
    x[0] = 2 * (a - c) + odd;
    x[n] = odd - (b + c);
    x[2 * n] = 3 * (b - c) + odd;
    x[3 * n] = odd;
    x[4 * n] = (e - c) - 2 * odd;
  }
  template <int n>
  [[gnu::always_inline]] static void points_to_tile(Vector* x) {  // A'
    const Vector sum = x[n] + x[2 * n], difference = x[n] - x[2 * n], two = x[3 * n];
    x[0] += sum + two;
    x[n] = difference + 2 * two;
    x[2 * n] = sum + 4 * two + x[4 * n];
  }
  template <int n>
  [[gnu::always_inline]] static void tile_to_points(Vector* x) {  // A
    const Vector a = x[0], b = x[n], c = x[2 * n], even = a + c;
    x[n] = even + b;
    x[2 * n] = even - b;
    x[3 * n] = a + 2 * b + 4 * c;
    x[4 * n] = c;
  }
};

// Interpolates at 0, 1, -1, 2, -2 and infinity.
template <>
struct Axis<4> {
  template <int n>
  [[gnu::always_inline]] static void window_to_points(Vector* x) {
    const Vector a = x[0], b = x[n], c = x[2 * n], d = x[3 * n], e = x[4 * n], f = x[5 * n];
    const Vector even1 = e - 4 * c, odd1 = d - 4 * b, even2 = e - c, odd2 = d - b;
    x[0] = 4 * (a - c) + even2;
    x[n] = even1 + odd1;
    x[2 * n] = even1 - odd1;
    x[3 * n] = even2 + 2 * odd2;
    x[4 * n] = even2 - 2 * odd2;
    x[5 * n] = (f - d) - 4 * odd2;
  }
  template <int n>
  [[gnu::always_inline]] static void points_to_tile(Vector* x) {
    const Vector sum1 = x[n] + x[2 * n], difference1 = x[n] - x[2 * n];
    const Vector sum2 = x[3 * n] + x[4 * n], difference2 = x[3 * n] - x[4 * n];
    x[0] += sum1 + sum2;
    x[n] = difference1 + 2 * difference2;
    x[2 * n] = sum1 + 4 * sum2;
    x[3 * n] = difference1 + 8 * difference2 + x[5 * n];
  }
  template <int n>
  [[gnu::always_inline]] static void tile_to_points(Vector* x) {
    const Vector a = x[0], b = x[n], c = x[2 * n], d = x[3 * n];
    const Vector even1 = a + c, odd1 = b + d, even2 = a + 4 * c, half_odd2 = b + 4 * d;
    x[n] = even1 + odd1;
    x[2 * n] = even1 - odd1;
    x[3 * n] = even2 + 2 * half_odd2;
    x[4 * n] = even2 - 2 * half_odd2;
    x[5 * n] = d;
  }
};

// A group of consecutive tiles, which may lie on the boards of several rows. An *image* is a tensor
// [rows, cells, stride], and the group's *points* are [point, tile, stride].
template <int kHeight, int kWidth>
class Tiles {
 public:
  static constexpr int kDown = kHeight + 2, kAcross = kWidth + 2, kPoints = kDown * kAcross;

  Tiles(const Layer& layer, int rows, int first)
      : tiling_(layer.tiling),
        input_cells_(layer.from.cells()),
        output_cells_(layer.to.cells()),
        first_(first) {
    const int left = rows * tiling_.per_board - first;
    count_ = left < tiling_.group ? left : tiling_.group;
  }

  int count() const { return count_; }
  // The size of one point's matrix.
  ptrdiff_t step(int stride) const { return ptrdiff_t{count_} * stride; }

  void read_windows(const float* image, int stride, float* points) const {
    for_each(tiling_.windows, input_cells_, stride,
             [=, step = step(stride)](const int* window, ptrdiff_t board, ptrdiff_t tile, int) {
               Vector x[kPoints];
#pragma GCC unroll 6
               for (int across = 0; across < kAcross; ++across) {
#pragma GCC unroll 6
                 for (int point = across; point < kPoints; point += kAcross) {
                   x[point] =
                       window[point] < 0 ? Vector{} : at(image + board + window[point] * stride);
                 }
                 Axis<kHeight>::template window_to_points<kAcross>(x + across);
               }
#pragma GCC unroll 6
               for (int line = 0; line < kPoints; line += kAcross) {
                 Axis<kWidth>::template window_to_points<1>(x + line);
                 store_line(x, line, points + tile, step);
               }
             });
  }

  // The adjoint of `write_tiles`.
  void read_tiles(const float* image, int stride, float* points) const {
    for_each(tiling_.tiles, output_cells_, stride,
             [=, step = step(stride)](const int* cells, ptrdiff_t board, ptrdiff_t tile, int) {
               Vector x[kPoints];
#pragma GCC unroll 4
               for (int across = 0; across < kWidth; ++across) {
#pragma GCC unroll 4
                 for (int point = across; point < kHeight * kAcross; point += kAcross) {
                   const int cell = cells[point];
                   x[point] = cell < 0 ? Vector{} : at(image + board + cell * stride);
                 }
                 Axis<kHeight>::template tile_to_points<kAcross>(x + across);
               }
#pragma GCC unroll 6
               for (int line = 0; line < kPoints; line += kAcross) {
                 Axis<kWidth>::template tile_to_points<1>(x + line);
                 store_line(x, line, points + tile, step);
               }
             });
  }

  // Calls `write(offset in the image, channel, vector)` for each output that is on the board.
  template <class Write>
  void write_tiles(const float* points, int stride, Write write) const {
    for_each(
        tiling_.tiles, output_cells_, stride,
        [=, step = step(stride)](const int* cells, ptrdiff_t board, ptrdiff_t tile, int channel) {
          Vector x[kPoints];
#pragma GCC unroll 6
          for (int across = 0; across < kAcross; ++across) {
#pragma GCC unroll 6
            for (int point = across; point < kPoints; point += kAcross) {
              x[point] = at(points + tile + point * step);
            }
            Axis<kHeight>::template points_to_tile<kAcross>(x + across);
          }
#pragma GCC unroll 4
          for (int line = 0; line < kHeight * kAcross; line += kAcross) {
            Axis<kWidth>::template points_to_tile<1>(x + line);
#pragma GCC unroll 4
            for (int across = 0; across < kWidth; ++across) {
              const int cell = cells[line + across];
              if (cell >= 0) write(board + cell * stride, channel, x[line + across]);
            }
          }
        });
  }

  // At each point, [tile, from's channels] x [from's channels, to's channels].
  void multiply_points(const float* points, const float* weights, const Shape& from,
                       const Shape& to, float* out) const {
    const int rows = from.stride(), columns = to.stride();
    for (int point = 0; point < kPoints; ++point) {
      multiply({points + point * step(rows), rows, 1, weights + ptrdiff_t{point} * rows * columns,
                out + point * step(columns), count_, from.channels, columns, false, rows});
    }
  }

 private:
  // Calls `visit(the tile's part of `table`, offset in an image, offset in the points, channel)`
  // for each vector of channels of each tile.
  template <class Visit>
  [[gnu::always_inline]] void for_each(const std::vector<int>& table, int cells, int stride,
                                       Visit visit) const {
    for (int tile = 0; tile < count_; ++tile) {
      const int row = (first_ + tile) / tiling_.per_board;
      const int* part = &table[(first_ + tile) % tiling_.per_board * kPoints];
      for (int channel = 0; channel < stride; channel += kLanes) {
        visit(part, ptrdiff_t{row} * cells * stride + channel, tile * stride + channel, channel);
      }
    }
  }

  [[gnu::always_inline]] static void store_line(const Vector* x, int line, float* points,
                                                ptrdiff_t step) {
#pragma GCC unroll 6
    for (int across = 0; across < kAcross; ++across) {
      at(points + (line + across) * step) = x[line + across];
    }
  }

  const Tiling& tiling_;
  int input_cells_;
  int output_cells_;
  int first_;
  int count_;
};

// Calls `visit(tiles)` for each group in turn, so that its points stay in the cache.
template <class Visit>
void for_each_group(const Layer& layer, int rows, Visit visit) {
  const Tiling& tiling = layer.tiling;
  for (int first = 0; first < rows * tiling.per_board; first += tiling.group) {
    if (tiling.height == 3) {
      tiling.width == 3 ? visit(Tiles<3, 3>(layer, rows, first))
                        : visit(Tiles<3, 4>(layer, rows, first));
    } else {
      tiling.width == 3 ? visit(Tiles<4, 3>(layer, rows, first))
                        : visit(Tiles<4, 4>(layer, rows, first));
    }
  }
}

// `finish(offset, channel, sum)` writes the outputs.
template <class Finish>
void convolve(const Layer& layer, const Tensors& values, float* scratch, Finish finish) {
  const int in = layer.from.stride(), out = layer.to.stride();
  for_each_group(layer, values.rows, [&](const auto& tiles) {
    float* products = scratch + tiles.kPoints * tiles.step(in);
    tiles.read_windows(values.input, in, scratch);
    tiles.multiply_points(scratch, layer.weights.data(), layer.from, layer.to, products);
    tiles.write_tiles(products, out, finish);
  });
}

// The input's gradient is the output's, convolved with the kernel turned round. The gradient of
// that turned kernel comes from the same transformed windows, so they are read only once. The
// input and the output must have boards of one size.
inline void convolve_backward(const Layer& layer, const Tensors& values, const Tensors& gradients,
                              float* weights, float* scratch) {
  const int in = layer.from.stride(), out = layer.to.stride();
  const auto add = [input = gradients.input](ptrdiff_t offset, int /*channel*/, Vector sum) {
    at(input + offset) += sum;
  };
  for_each_group(layer, values.rows, [&](const auto& tiles) {
    float* windows = scratch;
    float* other = scratch + tiles.kPoints * tiles.step(out);
    tiles.read_windows(gradients.output, out, windows);
    tiles.multiply_points(windows, layer.transposed.data(), layer.to, layer.from, other);
    tiles.write_tiles(other, in, add);

    tiles.read_tiles(values.input, in, other);
    for (int point = 0; point < tiles.kPoints; ++point) {
      multiply({windows + point * tiles.step(out), 1, out, other + point * tiles.step(in),
                weights + ptrdiff_t{point} * out * in, out, tiles.count(), in, true});
    }
  });
}

}  // namespace pymcts::native::PYMCTS_INSTRUCTIONS

// Helpers for games on a grid whose cells are numbered row * width + column.
#pragma once

#include <array>
#include <cstdint>
#include <cstring>
#include <string>
#include <vector>

#include "pymcts/game.h"

namespace pymcts {

// Writes the lowest `count` bits, at most 64, as floats, lowest first.
inline void unpack_bits(uint64_t bits, int count, float* out) {
  static constexpr auto kNibbles = [] {
    std::array<std::array<float, 4>, 16> table{};
    for (int i = 0; i < 64; ++i) table[i / 4][i % 4] = static_cast<float>(i / 4 >> i % 4 & 1);
    return table;
  }();
  if (count < 4) {
    for (int i = 0; i < count; ++i) out[i] = static_cast<float>(bits >> i & 1);
    return;
  }
  const auto unpack_four = [&](int at) {
    std::memcpy(out + at, kNibbles[bits >> at & 15].data(), sizeof kNibbles[0]);
  };
  for (int at = 0; at < count - 4; at += 4) unpack_four(at);
  unpack_four(count - 4);  // may overlap the four before
}

// The symmetry that gives cell i the content of `cells[i]`, in every plane and in the policy.
inline Symmetry cell_symmetry(const std::vector<int>& cells, int planes) {
  Symmetry symmetry{.observation = {}, .actions = cells};
  const int area = static_cast<int>(cells.size());
  for (int plane = 0; plane < planes; ++plane) {
    for (const int cell : cells) symmetry.observation.push_back(plane * area + cell);
  }
  return symmetry;
}

// The turns and mirrorings that keep the grid's shape, the identity first: eight for a square, else
// four. The order is 0 to 3 anticlockwise quarter turns, then the same after mirroring the columns.
inline std::vector<Symmetry> grid_symmetries(int planes, int height, int width) {
  std::vector<Symmetry> symmetries;
  for (int form = 0; form < 8; form += height == width ? 1 : 2) {
    std::vector<int> cells;
    for (int cell = 0; cell < height * width; ++cell) {
      const int row = cell / width, column = cell % width;
      const std::array rows{row, column, height - 1 - row, height - 1 - column};
      const std::array columns{column, width - 1 - row, width - 1 - column, row};
      const int turns = form % 4;
      cells.push_back(rows[turns] * width +
                      (form < 4 ? columns[turns] : width - 1 - columns[turns]));
    }
    symmetries.push_back(cell_symmetry(cells, planes));
  }
  return symmetries;
}

// "c2": the column's letter, then the row counted from 1.
inline std::string cell_name(int cell, int width) {
  return static_cast<char>('a' + cell % width) + std::to_string(cell / width + 1);
}

// Lists `mark(row, column)` for each cell, as `grid_cells` returns them.
template <class Mark>
std::string list_cells(int height, int width, Mark mark) {
  std::string cells;
  for (int cell = 0; cell < height * width; ++cell) cells += mark(cell / width, cell % width);
  return cells;
}

// Draws `mark(row, column)` for each cell, row 1 on top, labelled to match cell_name. It is for a
// plug-in with a `render` of its own; one that states its grid is drawn without it.
template <class Mark>
std::string render_grid(int height, int width, Mark mark) {
  std::string text = "  ";
  for (int column = 0; column < width; ++column) text += {' ', static_cast<char>('a' + column)};
  for (int row = 0; row < height; ++row) {
    text += row < 9 ? "\n " : "\n";
    text += std::to_string(row + 1);
    for (int column = 0; column < width; ++column) text += {' ', mark(row, column)};
  }
  return text;
}

}  // namespace pymcts

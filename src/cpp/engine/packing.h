// Observations in little memory, without loss.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "search/game.h"

namespace pymcts {

// A table of floats in which each column takes a bit, a byte or 32 bits. Each of the three arrays
// has a row for each row of the table, with the columns of that width in order.
struct PackedRows {
  // An empty table, whose columns have these widths in bits.
  explicit PackedRows(std::vector<uint8_t> widths = {});
  // Packs `table` with the fewest bits that hold each column, but no fewer than `least_widths`.
  static PackedRows of(std::span<const float> table, std::vector<uint8_t> least_widths);

  // Appends rows whose columns are no wider than this table's.
  void append(const PackedRows& other);
  // Writes `rows * widths.size()` floats.
  void unpack(float* table) const;

  std::vector<uint8_t> widths;
  size_t rows = 0;
  std::vector<uint8_t> bits;  // A row fills whole bytes, each from its lowest bit.
  std::vector<uint8_t> bytes;
  std::vector<float> floats;
};

// Packs a game's observations as they arrive. Floats wait until the end, when their widths are
// known.
class ObservationPacker {
 public:
  void add(const Game& game, const void* state);
  PackedRows packed(const Game& game) &&;

 private:
  std::vector<uint8_t> bits_;
  std::vector<float> floats_;
};

}  // namespace pymcts

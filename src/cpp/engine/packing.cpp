#include "engine/packing.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "pymcts/grid.h"

namespace pymcts {
namespace {

constexpr uint8_t kBit = 1, kByte = 8, kFloat = 32;

// Compares bit patterns, so that a negative zero and NaN stay as they are.
uint8_t width_of(float number) {
  const float in_range = number > 0 && number < 256 ? number : 0;
  const int whole = static_cast<int>(in_range);
  const bool fits =
      std::bit_cast<uint32_t>(static_cast<float>(whole)) == std::bit_cast<uint32_t>(number);
  const uint8_t narrow = whole > 1 ? kByte : kBit;
  return fits ? narrow : kFloat;
}

std::vector<size_t> columns_of(std::span<const uint8_t> widths, uint8_t width) {
  std::vector<size_t> columns;
  for (size_t column = 0; column < widths.size(); ++column) {
    if (widths[column] == width) columns.push_back(column);
  }
  return columns;
}

// The columns of a table, by their width.
struct Columns {
  explicit Columns(std::span<const uint8_t> widths)
      : bits(columns_of(widths, kBit)),
        bytes(columns_of(widths, kByte)),
        floats(columns_of(widths, kFloat)) {}

  std::vector<size_t> bits;
  std::vector<size_t> bytes;
  std::vector<size_t> floats;
};

void unpack_bit_rows(std::span<const uint8_t> bits, size_t columns, float* table) {
  for (auto byte = bits.begin(); byte != bits.end(); table += columns) {
    for (size_t at = 0; at < columns; at += 8) {
      unpack_bits(*byte++, static_cast<int>(std::min<size_t>(8, columns - at)), table + at);
    }
  }
}

template <class T>
void extend(std::vector<T>& items, const std::vector<T>& more) {
  items.insert(items.end(), more.begin(), more.end());
}

}  // namespace

PackedRows::PackedRows(std::vector<uint8_t> widths) : widths(std::move(widths)) {}

PackedRows PackedRows::of(std::span<const float> table, std::vector<uint8_t> least_widths) {
  PackedRows packed(std::move(least_widths));
  const size_t size = packed.widths.size();
  if (size == 0) return packed;
  packed.rows = table.size() / size;
  uint8_t* widths = packed.widths.data();
  for (size_t start = 0; start < table.size(); start += size) {
    const float* row = &table[start];
    for (size_t at = 0; at < size; ++at) widths[at] = std::max(widths[at], width_of(row[at]));
  }

  const Columns columns(packed.widths);
  packed.bits.reserve(packed.rows * ((columns.bits.size() + 7) / 8));
  packed.bytes.reserve(packed.rows * columns.bytes.size());
  packed.floats.reserve(packed.rows * columns.floats.size());
  for (size_t start = 0; start < table.size(); start += size) {
    const float* row = &table[start];
    for (size_t first = 0; first < columns.bits.size(); first += 8) {
      unsigned byte = 0;
      for (size_t bit = 0; bit < std::min<size_t>(8, columns.bits.size() - first); ++bit) {
        byte |= static_cast<unsigned>(row[columns.bits[first + bit]] > 0) << bit;
      }
      packed.bits.push_back(static_cast<uint8_t>(byte));
    }
    for (const size_t at : columns.bytes) packed.bytes.push_back(static_cast<uint8_t>(row[at]));
    for (const size_t at : columns.floats) packed.floats.push_back(row[at]);
  }
  return packed;
}

void PackedRows::append(const PackedRows& other) {
  PackedRows widened;
  if (other.widths != widths) {
    std::vector<float> table(other.rows * widths.size());
    other.unpack(table.data());
    widened = of(table, widths);
  }
  const PackedRows& alike = other.widths == widths ? other : widened;
  rows += alike.rows;
  extend(bits, alike.bits);
  extend(bytes, alike.bytes);
  extend(floats, alike.floats);
}

void PackedRows::unpack(float* table) const {
  if (bytes.empty() && floats.empty()) return unpack_bit_rows(bits, widths.size(), table);
  const Columns columns(widths);
  const size_t bit_bytes = (columns.bits.size() + 7) / 8;
  auto byte = bytes.begin();
  auto number = floats.begin();
  for (size_t row = 0; row < rows; ++row, table += widths.size()) {
    for (size_t bit = 0; bit < columns.bits.size(); ++bit) {
      table[columns.bits[bit]] = static_cast<float>(bits[row * bit_bytes + bit / 8] >> bit % 8 & 1);
    }
    for (const size_t at : columns.bytes) table[at] = *byte++;
    for (const size_t at : columns.floats) table[at] = *number++;
  }
}

void ObservationPacker::add(const Game& game, const void* state) {
  const size_t size = game.observation_size;
  if (size == 0) return;
  if (!game.traits.has_bits) {
    floats_.resize(floats_.size() + size);
    return game.observe(state, &floats_[floats_.size() - size]);
  }
  std::vector<uint64_t> words((size + 63) / 64);
  game.observe_bits(state, words.data());
  static_assert(std::endian::native == std::endian::little);
  const auto* bytes = reinterpret_cast<const uint8_t*>(words.data());
  bits_.insert(bits_.end(), bytes, bytes + (size + 7) / 8);
}

PackedRows ObservationPacker::packed(const Game& game) && {
  PackedRows rows = PackedRows::of(floats_, std::vector<uint8_t>(game.observation_size, kBit));
  if (bits_.empty()) return rows;
  rows.rows = bits_.size() / ((game.observation_size + 7) / 8);
  rows.bits = std::move(bits_);
  return rows;
}

}  // namespace pymcts

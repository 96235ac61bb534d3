#include "engine/batch.h"

#include <algorithm>
#include <bit>
#include <numeric>

namespace pymcts {

Batch::Batch(int capacity, size_t input_bytes)
    : input_bytes_(input_bytes),
      entries_(capacity),
      by_key_(std::bit_ceil(2U * static_cast<unsigned>(capacity))),
      row_of_(capacity) {}

void Batch::add_part(int slot, int capacity) {
  const int first = parts.empty() ? 0 : parts.back().first + parts.back().capacity;
  parts.push_back({slot, first, capacity});
}

void Batch::clear() {
  parts.clear();
  rows = 0;
  has_floats = false;
  legal_starts.clear();
}

std::span<const int> Batch::list_legal(int actions) {
  legal_starts.assign(rows + 1, 0);
  for_each_waiting([&](const Part& /*part*/, const Entry& entry) {
    legal_starts[entry.row + 1] = entry.request->leaf.num_moves;
  });
  std::partial_sum(legal_starts.begin(), legal_starts.end(), legal_starts.begin());
  legal_places_.resize(legal_starts.back());
  for_each_waiting([&](const Part& /*part*/, const Entry& entry) {
    std::ranges::transform(entry.request->reply_columns(), &legal_places_[legal_starts[entry.row]],
                           [&](Action column) { return entry.row * actions + column; });
  });
  return legal_places_;
}

Batch::Entry* Batch::find_equal(Entry& entry) {
  for (size_t at = entry.key;; ++at) {
    Entry*& found = by_key_[at & (by_key_.size() - 1)];
    if (found == nullptr) found = &entry;
    if (found->key == entry.key) return found;
  }
}

// Whether the inputs of the waiting entries leave no gap.
bool Batch::is_packed() const {
  return std::ranges::all_of(parts, [](const Part& part) { return part.waiting == part.capacity; });
}

void Batch::assign_rows(bool merge) {
  has_floats = std::ranges::any_of(parts, &Part::has_floats);
  if (!merge && is_packed()) {  // The entries can then stay in their workers' caches.
    rows = parts.empty() ? 0 : parts.back().first + parts.back().capacity;
    return;
  }
  if (merge) std::ranges::fill(by_key_, nullptr);
  std::ranges::fill(row_of_, -1);
  for_each_waiting([&](const Part& /*part*/, Entry& entry) {
    entry.row = merge ? find_equal(entry)->input : entry.input;
    entry.merged = entry.row != entry.input;
    if (entry.merged) return;
    row_of_[entry.input] = entry.input;
    ++rows;
  });

  // Moving the last inputs into the gaps copies the fewest.
  bool moved = false;
  for (int index = rows, gap = 0; index < static_cast<int>(row_of_.size()); ++index) {
    if (row_of_[index] < 0) continue;
    while (row_of_[gap] >= 0) ++gap;
    std::ranges::copy(input(index), input(gap).begin());
    row_of_[index] = gap++;
    moved = true;
  }
  if (!moved) return;
  for_each_waiting([&](const Part& /*part*/, Entry& entry) {
    if (entry.row >= rows) entry.row = row_of_[entry.row];
  });
}

}  // namespace pymcts

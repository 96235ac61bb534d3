#include "engine/batch.h"

#include <algorithm>
#include <bit>

namespace pymcts {

Batch::Batch(const Game& game, int places)
    : game_(&game),
      requests_(places),
      by_key_(std::bit_ceil(2U * static_cast<unsigned>(places))),
      row_of_(places) {
  queries.reserve(places);
  for (int place = 0; place < places; ++place) queries.emplace_back(game);
}

void Batch::add_part(int slot, int capacity) {
  const int first = parts.empty() ? 0 : parts.back().first + parts.back().capacity;
  parts.push_back({slot, first, capacity});
}

void Batch::clear() {
  parts.clear();
  rows = 0;
}

Batch::Request* Batch::find_equal(Request& request) {
  for (size_t at = request.key;; ++at) {
    Request*& entry = by_key_[at & (by_key_.size() - 1)];
    if (entry == nullptr) entry = &request;
    if (entry->key == request.key) return entry;
  }
}

void Batch::assign_rows(bool merge) {
  if (merge) std::ranges::fill(by_key_, nullptr);
  std::ranges::fill(row_of_, -1);
  bool shifted = false;
  for (const Part& part : parts) {
    for (Request& request : waiting(part)) {
      request.row = merge ? find_equal(request)->place : request.place;
      request.merged = request.row != request.place;
      if (request.merged) continue;
      row_of_[request.place] = request.place;
      ++rows;
    }
  }

  // Moving the last rows into the gaps copies the fewest.
  for (int place = rows, gap = 0; place < static_cast<int>(row_of_.size()); ++place) {
    if (row_of_[place] < 0) continue;
    while (row_of_[gap] >= 0) ++gap;
    if (observations != nullptr) {
      std::copy_n(observation(place), game_->observation_size, observation(gap));
    }
    row_of_[place] = gap++;
    shifted = true;
  }
  if (!shifted) return;
  for (const Part& part : parts) {
    for (Request& request : waiting(part)) {
      if (request.row >= rows) request.row = row_of_[request.row];
    }
  }
}

}  // namespace pymcts

#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "engine/interruption.h"
#include "search/result.h"
#include "search/search.h"

namespace pymcts {

// One line of the batch audit's log.
struct Event {
  enum class Kind : uint8_t { kAsked, kAnswered, kMoved };

  Kind kind = Kind::kAsked;
  int slot = 0;
  uint64_t game = 0;
  int ply = 0;
  uint64_t leaf = 0;  // asked, answered: counts the game's leaves from 0
  int row = -1;       // asked: in the batch that comes with these events
  double value = 0;   // asked: the checksum of its input; answered: the mover's value, as received
  int action = -1;    // moved: by a seat, or by chance
};

// A run of searches, one after another, that occupies one slot of the scheduler.
class Task {
 public:
  virtual ~Task() = default;

  // Begins the first or the next search. Null when the task is over.
  virtual Search* next() = 0;
  // Whether it has a result to report, or would have one if it were stopped now.
  virtual bool has_result() const { return true; }

  // For the audit: what identifies the position being searched, and where to note moves.
  Event position;
  std::vector<Event>* log = nullptr;
  // The scheduler's, for a `next` that may take long.
  Interruption* interruption = nullptr;
};

// Searches once from wherever `search` has its root.
class SearchTask : public Task {
 public:
  SearchTask(std::shared_ptr<Search> search, bool keep_tree)
      : search_(std::move(search)), keep_tree_(keep_tree) {}

  Search* next() override {
    if (!std::exchange(begun_, true)) {
      search_->begin();
      return search_.get();
    }
    search_->prove_overlooked_win();
    result = summarise(*search_, search_->random());
    if (!keep_tree_) search_->discard_tree();
    return nullptr;
  }

  std::optional<Result> result;

 private:
  std::shared_ptr<Search> search_;
  bool keep_tree_;
  bool begun_ = false;
};

}  // namespace pymcts

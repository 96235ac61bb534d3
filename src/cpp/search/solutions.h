#pragma once

#include <cstddef>
#include <vector>

#include "search/search.h"

namespace pymcts {

inline constexpr const char* kChanceHasNoSolution =
    "chance moves in this game, so no fixed sequence solves it; choose each move with MCTS";

// The best few distinct ways to the end of a game for one.
class Solutions {
 public:
  struct Solution {
    double total;
    std::vector<int> actions;
  };

  explicit Solutions(size_t most) : most_(most) {}

  // Among equal totals, the earlier offer stays ahead.
  void offer(double total, const std::vector<int>& actions);
  // Each ending in the tree, from its root. The search must have no transpositions.
  void offer_endings(const Search& search);

  // The best first.
  const std::vector<Solution>& best() const { return best_; }

 private:
  size_t most_;  // at least 1
  std::vector<Solution> best_;
};

}  // namespace pymcts

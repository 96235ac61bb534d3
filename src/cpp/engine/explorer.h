#pragma once

#include <algorithm>
#include <optional>

#include "pymcts/random.h"
#include "search/tree.h"

namespace pymcts {

// Temporally extended epsilon-greedy (Dabney et al., 2021), for one game. Single random moves
// cancel out, and never get far from the start. So a random action is repeated: at least n times,
// with probability 1/n.
class Explorer {
 public:
  Explorer() = default;
  // Each game gets its own epsilon, from 0 to twice the mean, so that some games are nearly
  // greedy.
  Explorer(double mean_epsilon, Random& random)
      : epsilon_(mean_epsilon > 0 ? 2 * mean_epsilon * random.uniform() : 0) {}

  // The move to play in place of the search's, if any. A run ends when its action is not legal.
  std::optional<int> next_move(const Tree& tree, const Node& root, Random& random) {
    if (repeats_ == 0 && epsilon_ > 0 && random.uniform() < epsilon_) {
      action_ = tree.action(root, random.below(root.num_moves));
      repeats_ = static_cast<int>(std::min(1 / random.uniform(), kLongestRun));
    }
    const int move = repeats_ > 0 ? tree.find_move(root, action_) : -1;
    repeats_ = move < 0 ? 0 : repeats_ - 1;
    return move < 0 ? std::nullopt : std::optional(move);
  }

 private:
  static constexpr double kLongestRun = 100;

  double epsilon_ = 0;
  int action_ = 0;
  int repeats_ = 0;  // that are left
};

}  // namespace pymcts

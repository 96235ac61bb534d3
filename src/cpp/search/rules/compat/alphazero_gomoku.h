#pragma once

#include <algorithm>
#include <cmath>

#include "search/rules/compat/formula.h"

namespace pymcts {

// AlphaZero_Gomoku, its pure MCTS, and slap. The parent's count includes its own evaluation.
struct GomokuPuct : Rule {
  static constexpr RuleTraits kTraits{.exact_priors = true};

  double c = 5;

  int select(Context& context, Index index) const {
    Node& node = context.tree[index];
    const double root_of_count = std::sqrt(static_cast<double>(node.visits + node.pending));
    return first_best_move(context, node, [&](const Option& option) {
      return option.q + c * option.prior * root_of_count / (1 + option.visits);
    });
  }

  // The first most visited move.
  static void summarise_root(const Context& /*context*/, RootSummary& summary) {
    const auto most = std::ranges::max_element(summary.policy);
    if (*most > 0) summary.best = static_cast<int>(most - summary.policy.begin());
  }
};

}  // namespace pymcts

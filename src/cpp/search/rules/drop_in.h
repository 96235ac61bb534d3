// The selection formulas of the projects that pymcts stands in for. Each keeps the original's
// order of operations, in double precision, so that visit counts come out equal.
#pragma once

#include <cmath>
#include <limits>

#include "search/rules/rule.h"

namespace pymcts {

// The slot of the first move with the highest `formula(prior, q, visits)`. Before its first visit a
// move has Q = 0. Pending descents count as visits, with virtual loss.
template <class Formula>
int first_best_move(Context& context, Node& node, Formula formula) {
  Tree& tree = context.tree;
  double best = -std::numeric_limits<double>::infinity();
  int chosen = 0;
  const auto offer = [&](int move, double q, double visits) {
    const double score = formula(tree.exact_prior(node, move), q, visits);
    if (score > best || (score == best && move < chosen)) {
      best = score;
      chosen = move;
    }
  };
  for (const Edge& edge : tree.edges(node)) {
    const uint32_t visits = edge.visits + edge.pending;
    offer(edge.move, visits > 0 ? context.q_with_virtual_loss(edge, Scale{}) : 0, visits);
  }
  for (int move = 0; node.has_untried() && move < node.num_moves; ++move) {
    if (!tree.tried(node, move)) offer(move, 0, 0);
  }
  return tree.slot_of(node, chosen);
}

// AlphaZero_Gomoku, its pure MCTS, and slap. The parent's count includes its own evaluation.
struct GomokuPuct : Rule {
  double c = 5;

  int select(Context& context, Index index) const {
    Node& node = context.tree[index];
    const double root_of_count = std::sqrt(static_cast<double>(node.visits + node.pending));
    return first_best_move(context, node, [&](double prior, double q, double visits) {
      return q + c * prior * root_of_count / (1 + visits);
    });
  }

  // The first most visited move.
  static void judge(const Context& /*context*/, Verdict& verdict) {
    const auto most = std::ranges::max_element(verdict.policy);
    if (*most > 0) verdict.best = static_cast<int>(most - verdict.policy.begin());
  }
};

}  // namespace pymcts

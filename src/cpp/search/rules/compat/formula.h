// This folder has the rules of the projects that pymcts stands in for. Each keeps the
// original's order of operations, in double precision, so that visit counts come out equal.
#pragma once

#include <limits>

#include "search/rules/rule.h"

namespace pymcts {

// A move as a formula sees it. Pending descents count as visits, with virtual loss.
struct Option {
  int move;
  double prior;
  double q = 0;  // before the first visit too
  double visits = 0;
  const Edge* edge = nullptr;  // null if the move is untried
};

template <class Visit>
void for_each_option(const Context& context, const Node& node, Visit visit) {
  const Tree& tree = context.tree;
  for (const Edge& edge : tree.edges(node)) {
    const double visits = edge.visits + edge.pending;
    const double q = visits > 0 ? context.q_with_virtual_loss(edge, Scale{}) : 0;
    visit(Option{edge.move, tree.exact_prior(node, edge.move), q, visits, &edge});
  }
  for (int move = 0; node.has_untried() && move < node.num_moves; ++move) {
    if (!tree.tried(node, move)) visit(Option{move, tree.exact_prior(node, move)});
  }
}

// The edge index of the first move with the highest `formula(option)`.
template <class Formula>
int first_best_move(Context& context, Node& node, Formula formula) {
  double best = -std::numeric_limits<double>::infinity();
  int chosen = 0;
  for_each_option(context, node, [&](const Option& option) {
    const double score = formula(option);
    if (score > best || (score == best && option.move < chosen)) {
      best = score;
      chosen = option.move;
    }
  });
  return context.tree.edge_index_of(node, chosen);
}

}  // namespace pymcts

#pragma once

#include <functional>
#include <span>
#include <tuple>
#include <vector>

#include "search/rules/rule.h"

namespace pymcts {

// A formula that is given at run time. It sees what Puct sees, and ties are broken as there.
struct Custom : Rule {
  static constexpr RuleTraits kTraits{.needs_every_move = true};

  // Each has an entry for every move of a node.
  struct Moves {
    std::vector<double> q;       // scaled, with virtual loss; an untried move has the node's value
    std::vector<double> visits;  // pending descents included
    std::vector<double> priors;
  };

  // Gives a score for each move. None may be NaN.
  std::function<std::vector<double>(const Moves&)> formula;

  int select(Context& context, Index index) const {
    Node& node = context.tree[index];
    const std::vector<double> scores = formula(describe(context, node));

    // Among equals, the move that was tried first; or else the untried one with the highest prior.
    int best = -1;
    for (const Edge& edge : context.tree.edges(node)) {
      if (!edge.proven && (best < 0 || scores[edge.move] > scores[best])) best = edge.move;
    }
    const auto rank = [&](int move) {
      return std::tuple(scores[move], context.tree.tried(node, move),
                        context.tree.prior(node, move));
    };
    for (int move = 0; move < node.num_moves; ++move) {
      if (!context.tree.tried(node, move) && (best < 0 || rank(move) > rank(best))) best = move;
    }
    return context.tree.edge_index_of(node, best);
  }

 private:
  static Moves describe(const Context& context, const Node& node) {
    const Scale scale = context.scale_at(node);
    Moves moves{.q = std::vector<double>(node.num_moves, scale(node.value())),
                .visits = std::vector<double>(node.num_moves),
                .priors = std::vector<double>(node.num_moves)};
    for (int move = 0; move < node.num_moves; ++move) {
      moves.priors[move] = context.tree.prior(node, move);
    }
    for (const Edge& edge : context.tree.edges(node)) {
      moves.q[edge.move] = context.q_with_virtual_loss(edge, scale);
      moves.visits[edge.move] = edge.visits + edge.pending;
    }
    return moves;
  }
};

}  // namespace pymcts

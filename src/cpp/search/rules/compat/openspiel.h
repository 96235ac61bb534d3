#pragma once

#include <cmath>
#include <functional>
#include <limits>
#include <utility>
#include <vector>

#include "search/rules/compat/formula.h"

namespace pymcts {

// OpenSpiel's MCTSBot, with either of its formulas. A move whose outcome is known scores just that.
struct OpenSpielRule : Rule {
  using Moves = std::vector<std::pair<Action, double>>;  // with their priors

  static constexpr RuleTraits kTraits{.exact_priors = true, .ends_at_first_proof = true};

  double c = 2;
  bool puct = false;
  // OpenSpiel asks for a node's moves at its second visit, which most leaves never get. If set,
  // this replaces the moves that the node was given; if not, those are shuffled.
  std::function<Moves(const void* state)> late_moves;

  // A simulation that completes a proof still backs up its own return, not the proven one.
  static bool passes_proof_up(const Node& /*node*/) { return false; }
  static const Edge* proven_alternative(const Context& /*context*/, const Node& /*node*/,
                                        const Edge& /*edge*/) {
    return nullptr;
  }

  int select(Context& context, Index index) const {
    Tree& tree = context.tree;
    Node& node = tree[index];
    if (node.num_edges == 0) {
      replace_moves(tree, node,
                    late_moves ? late_moves(tree.state(index)) : shuffled(context, node));
    }
    const double count = node.visits + node.pending;
    const double parent_term = puct ? std::sqrt(count) : std::log(count);
    return first_best_move(context, node, [&](const Option& option) -> double {
      const Edge* edge = option.edge;
      if (edge != nullptr && edge->child != kNone && tree[edge->child].settled) {
        return tree.payoff(tree[edge->child])[node.player];
      }
      const double q = option.visits > 0 ? mean(context, *edge) : 0;
      if (puct) return q + c * option.prior * parent_term / (option.visits + 1);
      return option.visits > 0 ? q + c * std::sqrt(parent_term / option.visits)
                               : std::numeric_limits<double>::infinity();
    });
  }

 private:
  // In the game's own units, which need not be -1 .. 1.
  static double mean(const Context& context, const Edge& edge) {
    const double losses = context.virtual_loss * edge.pending;
    return losses == 0 ? edge.q
                       : (edge.q * edge.visits + context.worst * losses) / (edge.visits + losses);
  }

  static Moves shuffled(Context& context, const Node& node) {
    Moves moves;
    for (int move = 0; move < node.num_moves; ++move) {
      moves.emplace_back(context.tree.action(node, move), context.tree.prior(node, move));
      std::swap(moves.back(), moves[context.random.below(move + 1)]);
    }
    return moves;
  }

  static void replace_moves(Tree& tree, Node& node, const Moves& moves) {
    std::vector<Action> actions;
    std::vector<double> priors;
    for (const auto& [action, prior] : moves) {
      actions.push_back(action);
      priors.push_back(std::abs(prior));  // a sign, even zero's, marks a tried move
    }
    tree.expand(node, actions, std::vector<float>(priors.begin(), priors.end()).data());
    tree.set_exact_priors(node, priors);
  }
};

}  // namespace pymcts

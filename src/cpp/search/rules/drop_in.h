// The selection formulas of the projects that pymcts stands in for. Each keeps the original's
// order of operations, in double precision, so that visit counts come out equal.
#pragma once

#include <algorithm>
#include <cmath>
#include <functional>
#include <limits>
#include <utility>
#include <vector>

#include "search/noise.h"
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

// The slot of the first move with the highest `formula(option)`.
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
  return context.tree.slot_of(node, chosen);
}

// AlphaZero_Gomoku, its pure MCTS, and slap. The parent's count includes its own evaluation.
struct GomokuPuct : Rule {
  double c = 5;

  int select(Context& context, Index index) const {
    Node& node = context.tree[index];
    const double root_of_count = std::sqrt(static_cast<double>(node.visits + node.pending));
    return first_best_move(context, node, [&](const Option& option) {
      return option.q + c * option.prior * root_of_count / (1 + option.visits);
    });
  }

  // The first most visited move.
  static void judge(const Context& /*context*/, Verdict& verdict) {
    const auto most = std::ranges::max_element(verdict.policy);
    if (*most > 0) verdict.best = static_cast<int>(most - verdict.policy.begin());
  }
};

// alpha-zero-general. The parent's count is the sum over its edges.
struct GeneralPuct : Rule {
  double c = 1;

  static double average(const Edge& edge, double value) {
    return (edge.visits * edge.q + value) / (edge.visits + 1.);
  }

  int select(Context& context, Index index) const {
    Node& node = context.tree[index];
    const double count = edge_visits(context.tree, node);
    const double visited = std::sqrt(count), unvisited = std::sqrt(count + 1e-8);
    return first_best_move(context, node, [&](const Option& option) {
      return option.q +
             c * option.prior * (option.visits > 0 ? visited : unvisited) / (1 + option.visits);
    });
  }

  static double edge_visits(const Tree& tree, const Node& node) {
    double count = node.pending;
    for (const Edge& edge : tree.edges(node)) count += edge.visits;
    return count;
  }
};

// alpha-nagibator, a fork of it. Ties are drawn, and the root gets new noise in every simulation.
struct NagibatorPuct : GeneralPuct {
  double noise_weight = 0;
  double noise_alpha = 1;

  int select(Context& context, Index index) {
    Node& node = context.tree[index];
    const bool noisy = index == context.root && noise_weight > 0;
    if (noisy) {
      noise_.resize(node.num_moves);
      draw_dirichlet(noise_alpha, noise_, context.random);
    }
    const double root_of_count = std::sqrt(edge_visits(context.tree, node));
    double best = -std::numeric_limits<double>::infinity();
    int chosen = 0, tied = 0;
    for_each_option(context, node, [&](const Option& option) {
      const double prior =
          noisy ? std::lerp(option.prior, noise_[option.move], noise_weight) : option.prior;
      const double score = option.q + c * prior * root_of_count / (1 + option.visits);
      if (score < best) return;
      tied = score > std::exchange(best, score) ? 1 : tied + 1;
      if (tied == 1 || context.random.below(tied) == 0) chosen = option.move;
    });
    return context.tree.slot_of(node, chosen);
  }

 private:
  std::vector<double> noise_;
};

// OpenSpiel's MCTSBot, with either of its formulas. A move whose outcome is known scores just that.
struct OpenSpielRule : Rule {
  using Moves = std::vector<std::pair<Action, double>>;  // with their priors

  double c = 2;
  bool puct = false;
  // OpenSpiel asks for a node's moves at its second visit, which most leaves never get. If set,
  // this replaces the moves that the node was given; if not, those are shuffled.
  std::function<Moves(const void* state)> late_moves;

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

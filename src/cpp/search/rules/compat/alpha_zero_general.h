#pragma once

#include <cmath>
#include <limits>
#include <span>
#include <utility>
#include <vector>

#include "search/noise.h"
#include "search/rules/compat/formula.h"

namespace pymcts {

// alpha-zero-general. The parent's count is the sum over its edges.
struct GeneralPuct : Rule {
  static constexpr RuleTraits kTraits{.exact_priors = true, .shares_positions = true};

  double c = 1;

  // A position is seen from its mover's side, so its node may have been made with the two seats
  // exchanged. The edge's flag says so.
  static void link(Edge& edge, const Node& child, int mover) { edge.flag = child.player != mover; }
  static void cross(const Edge& edge, std::span<double> returns) {
    if (edge.flag) std::swap(returns[0], returns[1]);
  }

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
    return context.tree.edge_index_of(node, chosen);
  }

 private:
  std::vector<double> noise_;
};

}  // namespace pymcts

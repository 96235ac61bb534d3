#pragma once

#include <algorithm>
#include <cmath>

#include "search/rules/rule.h"

namespace pymcts {

// AlphaZero's rule: Q + c * prior * sqrt(N) / (1 + n). Ties go to the move that was tried first.
struct Puct : Rule {
  float c = 1.5;
  float fpu = 0.2;
  float forced_playouts = 0;
  float caution = 0;

  static Score score(const Context& context, const Edge& edge, Scale scale) {
    if (edge.proven) return kClosedScore;
    return {static_cast<float>(context.q_with_virtual_loss(edge, scale)),
            edge.prior / (1.F + static_cast<float>(edge.visits + edge.pending))};
  }

  int select(Context& context, Index index) const {
    Node& node = context.tree[index];
    if (node.num_edges == 0) return context.tree.try_move(node, node.next_move);
    if (forced_playouts > 0 && index == context.root) {
      if (const int edge_index = forced_edge(context, node); edge_index >= 0) return edge_index;
    }
    const Scale scale = context.scale_at(node);
    const float exploration = this->exploration(node);
    const Best best = best_score(current_scores<Puct>(context, node, scale), exploration);
    if (!node.has_untried()) return best.index;

    // All untried moves share one Q, so only the one with the highest prior can win.
    const float urgency =
        static_cast<float>(scale(node.value())) - fpu * std::sqrt(node.tried_prior);
    const bool widen = urgency + exploration * node.next_prior > best.score;
    return widen ? context.tree.try_move(node, node.next_move) : best.index;
  }

  void summarise_root(const Context& context, RootSummary& summary) const {
    const Node& root = context.tree[context.root];
    if (root.num_edges == 0) return;
    const Edge& leader = *std::ranges::max_element(
        context.tree.edges(root), {},
        [&](const Edge& edge) { return context.lost(edge) ? 0 : edge.visits; });
    if (forced_playouts > 0) prune_targets(context, leader, summary.policy);
    if (caution > 0) summary.best = highest_lower_bound(context, leader);
  }

 private:
  // A move needs this share of the leader's visits before its mean is trusted (as in KataGo).
  static constexpr double kWellVisited = 0.15;

  // Cuts each count to what the move would have got without forcing (Wu, 2019).
  void prune_targets(const Context& context, const Edge& leader, std::span<double> policy) const {
    const Node& root = context.tree[context.root];
    const Scale scale = context.scale_at(root);
    const double bar = scale(leader.q) + exploration(root) * leader.prior / (1. + leader.visits);
    for (const Edge& edge : context.tree.edges(root)) {
      const double gap = bar - scale(edge.q);
      if (&edge == &leader || gap <= 0) continue;
      const double earned = exploration(root) * edge.prior / gap - 1;
      policy[edge.move] = std::clamp<double>(earned, 0, edge.visits);
    }
  }

  // Of the open moves, since the result weighs the proven ones itself. -1 if none qualifies.
  int highest_lower_bound(const Context& context, const Edge& leader) const {
    const Node& root = context.tree[context.root];
    const Scale scale = context.scale_at(root);
    const auto bound = [&](const Edge& edge) {
      return scale(edge.q) - caution / std::sqrt(edge.visits);
    };
    const Edge* best = nullptr;
    for (const Edge& edge : context.tree.edges(root)) {
      if (edge.proven || edge.visits <= kWellVisited * leader.visits) continue;
      if (best == nullptr || bound(edge) > bound(*best)) best = &edge;
    }
    return best == nullptr ? -1 : best->move;
  }

  float exploration(const Node& node) const {
    return c * std::sqrt(static_cast<float>(node.visits + node.pending));
  }

  int forced_edge(const Context& context, const Node& root) const {
    const std::span<const Edge> edges = context.tree.edges(root);
    const auto owed = std::ranges::find_if(edges, [&](const Edge& edge) {
      const auto count = static_cast<float>(edge.visits + edge.pending);
      return !edge.proven && edge.visits > 0 &&
             count * count < forced_playouts * edge.prior * static_cast<float>(root.visits);
    });
    return owed == edges.end() ? -1 : static_cast<int>(owed - edges.begin());
  }
};

}  // namespace pymcts

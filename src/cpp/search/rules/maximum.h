#pragma once

#include <algorithm>
#include <cmath>

#include "search/rules/rule.h"

namespace pymcts {

// PUCT for one player without chance, where a value is a return that can really be had: an edge's
// q is the best seen below it, and the move to play is the one with the best q.
struct Maximum : Rule {
  double c = 1;
  double width = 0;
  double fpu = 0;

  static double average(const Edge& edge, double value) { return std::max(edge.q, value); }

  int select(Context& context, Index index) const {
    Node& node = context.tree[index];
    const std::span<const Edge> edges = context.tree.edges(node);
    double low = node.evaluation, high = low;
    for (const Edge& edge : edges) {
      if (edge.visits == 0) continue;
      low = std::min(low, edge.q);
      high = std::max(high, edge.q);
    }
    const double span = width > 0 ? width : std::max(high - low, 1e-6);
    const double exploration = c * std::sqrt(node.visits + context.virtual_loss * node.pending);
    double best = node.has_untried() ? exploration * node.next_prior - fpu : -1e30;
    int chosen = -1;
    for (int slot = 0; slot < node.num_edges; ++slot) {
      const Edge& edge = edges[slot];
      const double q = edge.visits == 0 ? -fpu : std::max((edge.q - high) / span, -1.);
      const double count = 1 + edge.visits + context.virtual_loss * edge.pending;
      if (const double score = q + exploration * edge.prior / count; score > best) {
        best = score;
        chosen = slot;
      }
    }
    return chosen < 0 ? context.tree.try_move(node, node.next_move) : chosen;
  }

  static void judge(const Context& context, Verdict& verdict) {
    const Edge* best = nullptr;
    for (const Edge& edge : context.tree.edges(context.tree[context.root])) {
      if (edge.visits > 0 && (best == nullptr || edge.q > best->q)) best = &edge;
    }
    if (best == nullptr) return;
    verdict.best = best->move;
    verdict.value = best->q;
  }
};

}  // namespace pymcts

#pragma once

#include <algorithm>
#include <cmath>

#include "search/rules/rule.h"

namespace pymcts {

// PUCT for one player without chance, where every value is a return that can really be had. An
// edge's q is the best seen below it, and the move to play is the one with the best q.
struct Maximum : Rule {
  double c = 1;
  double root_factor = 1;  // on `c`, at the root
  // Q is 0 for a node's best return, and falls to -1 over this span. A min-max over siblings would
  // make a near miss look as bad as a blunder.
  double width = 0.02;
  double fpu = 0.1;  // an unvisited move has Q = -fpu

  static double average(const Edge& edge, double value) { return std::max(edge.q, value); }

  // A pending descent counts as `virtual_loss` visits, and leaves Q alone.
  int select(Context& context, Index index) const {
    Node& node = context.tree[index];
    const std::span<const Edge> edges = context.tree.edges(node);
    double top = node.evaluation;
    for (const Edge& edge : edges) {
      if (edge.visits > 0) top = std::max(top, edge.q);
    }
    const double exploration = c * (index == context.root ? root_factor : 1) *
                               std::sqrt(node.visits + context.virtual_loss * node.pending);
    double best = node.has_untried() ? exploration * node.next_prior - fpu : kClosedScore.value;
    int chosen = -1;
    for (int edge_index = 0; edge_index < node.num_edges; ++edge_index) {
      const Edge& edge = edges[edge_index];
      const double q = edge.visits == 0 ? -fpu : std::max((edge.q - top) / width, -1.);
      const double count = 1 + edge.visits + context.virtual_loss * edge.pending;
      if (const double score = q + exploration * edge.prior / count; score > best) {
        best = score;
        chosen = edge_index;
      }
    }
    return chosen < 0 ? context.tree.try_move(node, node.next_move) : chosen;
  }

  static void summarise_root(const Context& context, RootSummary& summary) {
    const Edge* best = nullptr;
    for (const Edge& edge : context.tree.edges(context.tree[context.root])) {
      if (edge.visits > 0 && (best == nullptr || edge.q > best->q)) best = &edge;
    }
    if (best == nullptr) return;
    summary.best = best->move;
    summary.value = best->q;
  }
};

}  // namespace pymcts

#pragma once

#include <algorithm>
#include <cmath>
#include <numbers>

#include "search/rules/rule.h"

namespace pymcts {

// Every move once, in order of prior; then Q + c * sqrt(ln N / n) (Kocsis and Szepesvari, 2006).
struct Uct : Rule {
  float c = std::numbers::sqrt2_v<float>;

  static Score score(const Context& context, const Edge& edge, Scale scale) {
    if (edge.proven) return kClosedScore;
    // An edge whose only descent was cancelled is as urgent as an untried move.
    const float count = std::max(static_cast<float>(edge.visits + edge.pending), 1e-12F);
    return {static_cast<float>(context.q_with_virtual_loss(edge, scale)), 1 / std::sqrt(count)};
  }

  int select(Context& context, Index index) const {
    Node& node = context.tree[index];
    if (node.has_untried()) return context.tree.try_move(node, node.next_move);
    const float exploration =
        c * std::sqrt(std::log(static_cast<float>(node.visits + node.pending)));
    return best_score(current_scores<Uct>(context, node, context.scale_at(node)), exploration)
        .index;
  }
};

}  // namespace pymcts

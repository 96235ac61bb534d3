// How a search learns the final rewards of a game without a value range, and gives them to the
// leaves whose games were not played to the end.
#include <optional>
#include <utility>

#include "search/search.h"

namespace pymcts {

void Search::note_ending(const Leaf& leaf) {
  const Spec& spec = game_->spec;
  if (leaf.kind == Leaf::Kind::kOver) {
    endings_.include([&](int seat) { return leaf.payoff[seat]; });
  } else if (leaf.unfinished && leaf.unfinished_share < 1) {
    endings_.include([&](int seat) { return leaf.returns[seat] / (1 - leaf.unfinished_share); });
  } else {
    if (spec.step_rewards && !leaf.path.empty()) endings_.include_step(leaf.payoff);
    return;
  }
  const std::optional<Unfinished> why = std::exchange(awaiting_endings_, std::nullopt);
  if (why && spec.discount == 1) shift_values(*why);
}

// Gives every value in the tree the final rewards that it would have got, had they been known.
void Search::shift_values(Unfinished why) {
  for (Index index = 0; index < tree_.size(); ++index) {
    Node& node = tree_[index];
    const double reward = endings_.stand_in(why, node.seat());
    if (node.player >= 0) node.value_sum += reward * node.visits;
    node.evaluation += static_cast<float>(reward);
    for (Edge& edge : tree_.edges(node)) edge.q += reward;
  }
  for (int seat = 0; seat < game_->spec.num_players; ++seat) {
    const double reward = endings_.stand_in(why, seat);
    for (Index index = 0; settings_.transpositions && index < tree_.size(); ++index) {
      tree_.values(index)[seat] += reward;
      tree_.evaluations(index)[seat] += reward;
    }
    context_.extents[seat].low += reward;
    context_.extents[seat].high += reward;
    if (root() != kNone) root_returns_[seat] += reward * tree_[root()].visits;
  }
}

void Search::fill_in_endings(Leaf& leaf) {
  const Unfinished why = leaf.unfinished.value_or(Unfinished::kEven);
  if (!endings_.are_known()) awaiting_endings_ = why;
  for (int seat = 0; seat < game_->spec.num_players; ++seat) {
    leaf.returns[seat] += leaf.unfinished_share * endings_.stand_in(why, seat);
  }
}

}  // namespace pymcts

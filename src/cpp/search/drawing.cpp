// Chance that can only be sampled, with progressive widening (Couetoux et al., 2011).
//
// A visit draws afresh, and goes on at the outcome with the same key if there is one. So a node
// with few outcomes meets them as often as play would. But where no two draws are alike, the search
// would never get below the node. So while its outcomes are many for its visits, a visit repeats an
// earlier draw instead.
#include <algorithm>
#include <array>

#include "search/search.h"

namespace pymcts {
namespace {

// A node may have kWidth * sqrt(visits) outcomes. Repeating a draw favours rare outcomes a little;
// at this width, a node with up to four outcomes never repeats one.
constexpr uint64_t kWidth = 2;
constexpr int kMaxOutcomes = 4096;

bool may_widen(const Node& node) {
  const uint64_t outcomes = node.num_edges, visits = node.visits + node.pending + 1;
  return outcomes < kMaxOutcomes && outcomes * outcomes < kWidth * kWidth * visits;
}

}  // namespace

// Returns an edge index, which here is the same as the move.
int Search::draw(Leaf& leaf, Index index) {
  Node& node = tree_[index];
  if (node.repeats_draw) {
    node.repeats_draw = false;
    return node.next_move;
  }
  if (!may_widen(node)) {
    const auto draws = [&](int move) { return tree_.prior(node, move); };
    return draw_index(node.num_edges, node.tried_prior, random_, draws);
  }
  const int outcome = game_->draw_outcome(tree_.state(index), random_.next());
  int edge_index = tree_.find_move(node, outcome);
  if (edge_index < 0 || edge_index >= node.num_edges) {
    game_->next_state(tree_.state(index), outcome, leaf.state.get());
    edge_index = find_outcome(index, leaf);
  }
  if (edge_index < 0) {
    edge_index = tree_.add_outcome(node, outcome);
    leaf.is_stepped = true;
  }
  tree_.count_draw(node, edge_index);
  return edge_index;
}

// The edge that leads to the leaf's position with the same rewards, or -1.
int Search::find_outcome(Index index, Leaf& leaf) const {
  const Game& game = *game_;
  const void* state = leaf.state.get();
  const uint64_t key = game.key(state);
  const int player = game.arrive(state, leaf.payoff.data());
  const bool is_paid = player == kTerminal || game.spec.step_rewards;
  const auto paid = std::span(leaf.payoff).first(game.spec.num_players);

  const Node& node = tree_[index];
  const auto is_same = [&](const Edge& edge) {
    const void* other = edge.child == kNone ? leaf.next_state.get() : tree_.state(edge.child);
    if (edge.child == kNone) {  // It is pending, so its state is in another leaf.
      game.next_state(tree_.state(index), tree_.action(node, edge.move), leaf.next_state.get());
    }
    if (game.key(other) != key || !game.has_same_key(other, state)) return false;
    // The node's own payoff will not do, since a proof or an evaluation may have gone into it.
    std::array<float, kMaxPlayers> rewards{};
    return game.arrive(other, rewards.data()) == player &&
           (!is_paid || std::ranges::equal(std::span(rewards).first(paid.size()), paid));
  };
  const std::span<const Edge> edges = tree_.edges(node);
  const auto found = std::ranges::find_if(edges, is_same);
  return found == edges.end() ? -1 : static_cast<int>(found - edges.begin());
}

// The root's child that this outcome leads to, or kNone.
Index Search::find_drawn_root(int outcome) {
  game_->next_state(root_state(), outcome, scratch_.state.get());
  const int edge_index = find_outcome(root(), scratch_);
  return edge_index < 0 ? kNone : tree_.edges(tree_[root()])[edge_index].child;
}

}  // namespace pymcts

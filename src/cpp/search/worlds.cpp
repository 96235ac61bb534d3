// The search with hidden information (Cowling, Powley and Whitehouse, 2012).
//
// A node is an information set: all the states that look alike to its mover. It stores that
// information in place of a state, and its edges have no children. Each descent is played out in a
// *world*, a state drawn from what the root's mover knows, and finds its nodes by their
// information. The true state is given to nothing but that draw.
//
// The nth visits of all the root's moves get the same world and the same luck, so that the moves
// are compared on equal terms.
//
// A net sees only the mover's observation. Its value at another seat's turn would therefore forget
// the searcher's own cards. So there the net's priors choose the move, and the descent goes on to
// the searcher's next turn.
#include <algorithm>
#include <cmath>
#include <stdexcept>
#include <utility>

#include "search/search.h"

namespace pymcts {
namespace {

// The first so many worlds are kept for the other moves of the root. Later ones are drawn again.
constexpr size_t kKeptWorlds = 256;

// Between plies, the leaf's spare buffer holds the information of its mover.
void* information_of(Leaf& leaf) { return leaf.next_state.get(); }

}  // namespace

Search::Descent Search::descend_in_world(Leaf& leaf) {
  Journey& journey = leaf.journey;
  if (!paused_.empty()) {
    Paused& paused = paused_.back();
    leaf.state.swap(paused.state);
    leaf.path.swap(paused.path);
    std::swap(journey, paused.journey);
    const Index from = paused.node;
    paused_.pop_back();
    for (const Step step : leaf.path) mark(step, 1);
    return play_in_world(leaf, follow(leaf, from));
  }

  journey.restart();
  if (root() == kNone) {
    leaves_made_ = 0;
    world_seed_ = random_.next();
    leaf.player = game_->arrive(root_state(), leaf.payoff.data());
    if (leaf.player < 0) throw std::invalid_argument("no seat is to move at the root");
    game_->resample(root_state(), leaf.player, random_.next(), leaf.state.get());
    game_->information(leaf.state.get(), leaf.player, information_of(leaf));
    return hand_out(leaf);
  }
  const int action = follow(leaf, root());
  const Edge& edge = tree_.edges(tree_[root()])[leaf.path.back().edge_index];
  journey.turns[tree_[root()].player] = 1;
  enter_world(leaf, edge.visits + edge.pending - 1);
  return play_in_world(leaf, action);
}

void Search::enter_world(Leaf& leaf, size_t number) {
  leaf.journey.luck = Random(world_seed_, number);
  const uint64_t seed = leaf.journey.luck.next();
  if (number < worlds_.size()) return leaf.state.assign(worlds_[number].get());
  game_->resample(root_state(), tree_[root()].player, seed, leaf.state.get());
  if (number == worlds_.size() && number < kKeptWorlds) {
    worlds_.emplace_back(*game_).assign(leaf.state.get());
  }
}

// Chooses the action at a node. The rule's choices become steps of the path.
int Search::follow(Leaf& leaf, Index index) {
  if (tree_[index].moves == kNone) expand_uniformly(index, leaf.state.get());
  const Node& node = tree_[index];
  if (follows_priors(node.player)) {
    const auto prior = [&](int move) { return tree_.prior(node, move); };
    double total = 0;
    for (int move = 0; move < node.num_moves; ++move) total += prior(move);
    return tree_.action(node, draw_index(node.num_moves, total, leaf.journey.luck, prior));
  }
  const auto select = [&](auto& rule) { return rule.select(context_, index); };
  const Step step{index, std::visit(select, settings_.rule)};
  leaf.path.push_back(step);
  leaf.journey.legs.emplace_back();
  mark(step, 1);
  return action_of(step);
}

// Plays `action`, and goes on until the game ends or its mover's information is new.
Search::Descent Search::play_in_world(Leaf& leaf, int action) {
  Journey& journey = leaf.journey;
  for (;;) {
    game_->next_state(leaf.state.get(), action, leaf.next_state.get());
    leaf.state.swap(leaf.next_state);
    leaf.player = game_->arrive(leaf.state.get(), leaf.payoff.data());
    collect_rewards(leaf);
    if (++journey.plies > kMaxRolloutPlies) {
      throw GameError("the others keep moving, and the seat that searches never does");
    }
    if (leaf.player == kTerminal) {
      leaf.reset();
      leaf.kind = Leaf::Kind::kOver;
      leaf.returns = {};
      if (!context_.bounded && endings_.are_learned()) note_ending(leaf);
      back_up_legs(leaf);
      return Descent::kFinished;
    }
    if (leaf.player == kChance) {
      action = game_->random_outcome(leaf.state.get(), journey.luck, leaf.actions, leaf.priors);
      continue;
    }
    // The count of turns keeps a descent from meeting its own path, should a seat forget its past.
    game_->information(leaf.state.get(), leaf.player, information_of(leaf));
    const uint64_t turn = uint64_t{journey.turns[leaf.player]++} * kMaxPlayers + leaf.player;
    leaf.key = game_->hash_information(information_of(leaf)) ^ Random(turn).next();
    const Index index = find_information(leaf);
    if (index != kNone) {
      action = follow(leaf, index);
    } else if (is_forced(leaf)) {
      action = leaf.actions[0];
      journey.luck.next();  // as `follow` does, so that the other moves keep their luck
    } else {
      leaf.seed = Random(journey.luck).next();  // from a copy, since the descent may go on
      return hand_out(leaf);
    }
  }
}

bool Search::follows_priors(int seat) const { return is_observed_ && seat != tree_[root()].player; }

// Whether the leaf's mover needs no priors, since it has one move.
bool Search::is_forced(Leaf& leaf) const {
  if (!follows_priors(leaf.player)) return false;
  list_moves(leaf);
  return leaf.num_moves == 1;
}

// Adds what the last ply paid to the path's last leg.
void Search::collect_rewards(Leaf& leaf) {
  const Spec& spec = game_->spec;
  Journey::Leg& leg = leaf.journey.legs.back();
  if (leaf.player == kTerminal || spec.step_rewards) {
    const auto paid = std::span(leaf.payoff).first(spec.num_players);
    for (size_t seat = 0; seat < paid.size(); ++seat)
      leg.rewards[seat] += leg.discount * paid[seat];
    if (spec.step_rewards && !context_.bounded) context_.rewards.include(paid);
  }
  leg.discount *= spec.discount;
}

// The node of the leaf's information, or kNone.
Index Search::find_information(Leaf& leaf) const {
  const auto [first, end] = positions_.equal_range(leaf.key);
  const auto found = std::find_if(first, end, [&](const auto& entry) {
    return game_->is_same_information(tree_.state(entry.second), information_of(leaf));
  });
  return found == end ? kNone : found->second;
}

Search::Descent Search::finish_in_world(Leaf& leaf) {
  if (!context_.bounded && endings_.are_learned()) note_ending(leaf);
  if (leaf.unfinished_share > 0) fill_in_endings(leaf);
  const bool is_root = leaf.path.empty();
  if (leaf.is_observed && (is_root || !follows_priors(leaf.player))) blend_with_rollout(leaf);
  Index index = is_root ? kNone : find_information(leaf);  // Another leaf may have got there first.
  if (index == kNone) {
    index = tree_.add_node(information_of(leaf), leaf.player);
    Node& node = tree_[index];
    node.evaluation = static_cast<float>(leaf.returns[leaf.player]);
    if (leaf.num_moves > 0) {
      tree_.expand(node, std::span(leaf.actions).first(leaf.num_moves), leaf.priors.data());
    }
    if (!is_root) positions_.emplace(leaf.key, index);
  }
  Node& node = tree_[index];
  if (!is_root && follows_priors(node.player)) {
    pause(leaf, index);
    return Descent::kFinished;
  }
  ++node.visits;
  node.value_sum += leaf.returns[leaf.player];
  back_up_legs(leaf);
  if (is_root) {
    context_.root = index;
    is_observed_ = leaf.is_observed;
    prepare_root();
  }
  return Descent::kFinished;
}

// A rollout that has to be cut off says nothing, so the net's value then stands.
void Search::blend_with_rollout(Leaf& leaf) {
  if (settings_.rollout_weight == 0) return;
  Random random(leaf.seed);
  scratch_.reserve_moves(game_->spec.num_actions);
  if (!game_->rollout(leaf.state.get(), random, scratch_.actions.data(), scratch_.payoff.data())) {
    return;
  }
  for (int seat = 0; seat < game_->spec.num_players; ++seat) {
    leaf.returns[seat] =
        std::lerp(leaf.returns[seat], scratch_.payoff[seat], settings_.rollout_weight);
  }
}

// The leaf is free again, and the next descent takes this one up. Until then it leaves no marks, so
// a search may end here.
void Search::pause(Leaf& leaf, Index index) {
  for (const Step step : leaf.path) mark(step, -1);
  Paused& paused = paused_.emplace_back(Paused{StateBuffer(*game_), {}, {}, index});
  paused.state.swap(leaf.state);
  paused.path.swap(leaf.path);
  std::swap(paused.journey, leaf.journey);
  --pending_;
}

void Search::back_up_legs(Leaf& leaf) {
  const std::span returns = std::span(leaf.returns).first(game_->spec.num_players);
  for (size_t depth = leaf.path.size(); depth-- > 0;) {
    const Journey::Leg& leg = leaf.journey.legs[depth];
    for (size_t seat = 0; seat < returns.size(); ++seat) {
      returns[seat] = leg.rewards[seat] + leg.discount * returns[seat];
    }
    const Step step = leaf.path[depth];
    Node& node = tree_[step.node];
    Edge& edge = tree_.edges(node)[step.edge_index];
    const double value = returns[node.player];
    const auto average = [&](const auto& rule) { return rule.average(edge, value); };
    edge.q = edge.visits == 0 ? value : std::visit(average, settings_.rule);
    ++edge.visits;
    ++node.visits;
    node.value_sum += value;
    mark(step, -1);
  }
  end_simulation(leaf);
}

void Search::mark(Step step, int change) {
  Node& node = tree_[step.node];
  node.pending += change;
  tree_.edges(node)[step.edge_index].pending += change;
  rescore_all(node);
}

}  // namespace pymcts

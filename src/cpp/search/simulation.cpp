// One simulation, in order: `descend` and `walk` select a path, `examine` steps the game at its
// end, a backend evaluates the leaf, and `finish` adds its node and calls `back_up`.
#include <algorithm>
#include <stdexcept>
#include <utility>

#include "search/search.h"
#include "search/solver.h"

namespace pymcts {
namespace {

// Only chance could make one simulation add this many nodes.
constexpr size_t kMaxDepth = 2'000'000;

// How many moves a wide node lists at first; see `expand_uniformly`. It is a power of two, so that
// the node's block of edges keeps its size when the rest are listed.
constexpr int kSampledMoves = 8;

// Whether a better move than `edge` waits for an evaluation. If `edge` ends the game, the descent
// then counts as a collision: such visits need no evaluation, and would use up the budget
// meanwhile.
bool better_move_is_pending(const Tree& tree, const Node& node, const Edge& edge) {
  return node.player != kChance && std::ranges::any_of(tree.edges(node), [&](const Edge& other) {
           return other.pending > 0 && &other != &edge && (other.visits == 0 || other.q > edge.q);
         });
}

}  // namespace

Search::Descent Search::descend(Leaf& leaf) {
  leaf.path.clear();
  leaf.cycles = 0;
  leaf.seed = random_.next();
  ++pending_;
  leaf.is_stepped = false;
  if (game_->traits.hides) return descend_in_world(leaf);
  if (root() == kNone) {
    leaves_made_ = 0;
    return hand_out(leaf);
  }
  return std::visit([&](auto& rule) { return walk(rule, leaf, root()); }, settings_.rule);
}

Search::Descent Search::hand_out(Leaf& leaf) {
  leaf.reset();
  leaf.number = leaves_made_++;
  return Descent::kLeaf;
}

template <class R>
Search::Descent Search::walk(R& rule, Leaf& leaf, Index from) {
  // Virtual loss is applied only if another descent may start before this one is backed up.
  const bool deflect = settings_.leaves != 1;
  for (Index index = from;;) {
    if (tree_[index].settled && !leaf.path.empty()) {
      back_up(rule, leaf, index);
      return Descent::kFinished;
    }
    tree_.prefetch_step(index);
    const int edge_index = choose(rule, leaf, index);
    Node& node = tree_[index];
    Edge& edge = tree_.edges(node)[edge_index];
    leaf.path.push_back({index, edge_index});
    ++node.pending;
    ++edge.pending;
    if (deflect) rescore(rule, node, edge_index);

    index = edge.child;
    if (index == kNone) {
      if (edge.pending == 1) return hand_out(leaf);
      collide(leaf);
      return Descent::kCollision;
    }
    if (node.pending > edge.pending && tree_[index].settled &&
        better_move_is_pending(tree_, node, edge)) {
      collide(leaf);
      return Descent::kCollision;
    }
    if (closes_cycle(rule, leaf, index)) return Descent::kFinished;
  }
}

// Whether the descent ends because `next` is already on its path. If so, it has been backed up.
template <class R>
bool Search::closes_cycle(const R& rule, Leaf& leaf, Index next) {
  if (!R::kTraits.shares_positions) return settings_.transpositions && ends_in_cycle(leaf, next);
  if (std::ranges::find(leaf.path, next, &Step::node) == leaf.path.end()) return false;
  leaf.returns = {};
  back_up(rule, leaf, kNone);
  return true;
}

// The next descent repeats the chance outcomes that this one drew. Drawing afresh would favour the
// outcomes that never collide, such as those that end the game.
void Search::collide(const Leaf& leaf) {
  for (const Step step : leaf.path) {
    collided_.push_back(step);
    Node& node = tree_[step.node];
    if (node.player != kChance) continue;
    node.repeats_draw = true;
    node.next_move = tree_.edges(node)[step.edge_index].move;
  }
  ++stats.collisions;
  --pending_;
}

template <class R>
int Search::choose(R& rule, Leaf& leaf, Index index) {
  Node& node = tree_[index];
  if (node.draws) return draw(leaf, index);
  if (node.moves == kNone || (node.sampled && node.num_edges == kSampledMoves - 1)) {
    expand_uniformly(index, tree_.state(index));
  }
  if (node.player == kChance) {
    const auto probability = [&](int move) { return tree_.prior(node, move); };
    if (!node.repeats_draw) node.next_move = draw_index(node.num_moves, 1, random_, probability);
    node.repeats_draw = false;
    return tree_.edge_index_of(node, node.next_move);
  }
  if (settings_.transpositions) read_children(node);
  if (index == root()) {
    if (root_win_ >= 0) return tree_.edge_index_of(node, root_win_);
    if (node.settled) {  // only a quicker win is still of interest
      return node.has_untried() ? tree_.try_move(node, node.next_move) : 0;
    }
    if (node.num_edges < settings_.root_breadth && node.has_untried()) {
      return tree_.try_move(node, node.next_move);
    }
  }
  return rule.select(context_, index);
}

void Search::examine(Leaf& leaf) const {
  const Game& game = *game_;
  if (game.traits.hides) return;  // The descent itself has stepped its world.
  void* state = leaf.state.get();
  const bool is_root = leaf.path.empty();
  if (is_root) {
    leaf.state.assign(root_state());
  } else if (!std::exchange(leaf.is_stepped, false)) {
    game.next_state(parent_state(leaf), last_action(leaf), state);
  }
  leaf.player = game.arrive(state, leaf.payoff.data());
  if (leaf.player < 0 && is_root) throw std::invalid_argument("no seat is to move at the root");

  if (leaf.player == kTerminal) {
    leaf.kind = Leaf::Kind::kOver;
  } else if (leaf.player == kChance) {
    leaf.kind = Leaf::Kind::kChance;
    if (game.traits.is_environment) leaf.discount = 1;
  } else if (!is_root && wins_at_once(leaf)) {
    leaf.kind = Leaf::Kind::kWon;
  }
  if (is_shared(leaf)) {
    leaf.key = game.key(state);
    leaf.known = find_shared(leaf);
    if (leaf.known != kNone) leaf.kind = Leaf::Kind::kKnown;
  }
  if (leaf.kind == Leaf::Kind::kChance && !game.traits.draws) {
    game.chance_outcomes(state, leaf.actions, leaf.priors);
    leaf.num_moves = static_cast<int>(leaf.actions.size());
  }
}

void Search::reopen_if_truncated(Leaf& leaf) const {
  if (!game_->traits.is_environment || leaf.kind != Leaf::Kind::kOver) return;
  leaf.player = game_->truncated_mover(leaf.state.get());
  leaf.is_last = leaf.player != kTerminal;
  if (leaf.is_last) leaf.kind = Leaf::Kind::kOpen;
}

// Makes an ending of an evaluated leaf that `is_last`.
void Search::close_last(Leaf& leaf) const {
  const double discount = leaf.discount.value_or(game_->spec.discount);
  for (int seat = 0; seat < game_->spec.num_players; ++seat) {
    leaf.payoff[seat] += static_cast<float>(discount * leaf.returns[seat]);
  }
  leaf.kind = Leaf::Kind::kOver;
  leaf.player = kTerminal;
  leaf.num_moves = 0;
}

// If the game names a winning action for the leaf's mover, writes the payoff of that win.
bool Search::wins_at_once(Leaf& leaf) const {
  const Game& game = *game_;
  if (!settings_.solver || !game.traits.looks_ahead || game.spec.discount != 1) return false;
  const int action = game.winning_action(leaf.state.get());
  if (action < 0) return false;
  game.next_state(leaf.state.get(), action, leaf.next_state.get());
  if (game.arrive(leaf.next_state.get(), leaf.payoff.data()) != kTerminal) {
    throw GameError("winning_action gave an action that does not end the game");
  }
  return true;
}

// With transpositions the root is never shared, since its noise and its visits are its own.
bool Search::is_shared(const Leaf& leaf) const {
  if (!settings_.transpositions) return traits_.shares_positions && leaf.player >= 0;
  return leaf.kind != Leaf::Kind::kOver && leaf.kind != Leaf::Kind::kWon && !leaf.path.empty();
}

Index Search::find_shared(const Leaf& leaf) const {
  return settings_.transpositions ? find_transposition(leaf) : find(leaf.key);
}

int Search::list_actions(const void* state, bool is_root, Action* out) const {
  if (!is_root || settings_.root_actions.empty()) return game_->legal_actions(state, out);
  return static_cast<int>(std::ranges::copy(settings_.root_actions, out).out - out);
}

void Search::list_moves(Leaf& leaf) const {
  leaf.reserve_moves(game_->spec.num_actions);
  leaf.num_moves = list_actions(leaf.state.get(), leaf.path.empty(), leaf.actions.data());
}

// Most nodes of a wide rollout search try only a move or two. So at first they list a random
// sample, and the rest when that is about to run out.
void Search::expand_uniformly(Index index, const void* state) {
  Node& node = tree_[index];
  scratch_.reserve_moves(game_->spec.num_actions);
  const int count = list_actions(state, index == root(), scratch_.actions.data());
  const std::span actions = std::span(scratch_.actions).first(count);
  const int known = node.num_moves;
  for (int move = 0; move < known; ++move) {
    const auto found = std::ranges::find(actions, tree_.action(node, move));
    if (found == actions.end() || count < known)
      throw GameError("legal_actions changed its answer for one state");
    std::swap(actions[move], *found);
  }
  node.sampled = settings_.shuffle && !traits_.needs_every_move && known == 0 && index != root() &&
                 count > 4 * kSampledMoves && !game_->traits.hides;
  const int listed = node.sampled ? kSampledMoves : count;
  for (int move = known; settings_.shuffle && move < listed; ++move) {
    std::swap(actions[move], actions[move + random_.below(count - move)]);
  }
  const std::span priors = std::span(scratch_.priors).first(listed);
  std::ranges::fill(priors, 1.F / static_cast<float>(count));
  tree_.expand(node, actions.first(listed), priors.data());
  if (known > 0) tree_.set_priors(node, priors);  // marks the tried ones again
}

Search::Descent Search::finish(Leaf& leaf) {
  if (game_->traits.hides) return finish_in_world(leaf);
  return std::visit([&](auto& rule) { return attach(rule, leaf); }, settings_.rule);
}

// Adds the leaf's node and backs it up. The descent goes on instead from a chance node, from a
// shared position, or from the parent of a move that `refute` rules out.
template <class R>
Search::Descent Search::attach(R& rule, Leaf& leaf) {
  if (!context_.bounded && endings_.are_learned()) note_ending(leaf);
  if (leaf.kind == Leaf::Kind::kOpen && leaf.unfinished_share > 0) fill_in_endings(leaf);
  if (leaf.is_last) close_last(leaf);
  const Index index = add_node(leaf);
  if (leaf.path.empty()) {
    context_.root = index;
    back_up(rule, leaf, index);
    prepare_root();
    return Descent::kFinished;
  }

  const Step step = leaf.path.back();
  Edge& edge = tree_.edges(tree_[step.node])[step.edge_index];
  edge.child = index;
  rule.link(edge, tree_[index], leaf.player);
  if (leaf.kind == Leaf::Kind::kWon && refute(step)) {
    unmark(rule, step);
    leaf.path.pop_back();
    return walk(rule, leaf, step.node);
  }
  if (leaf.kind == Leaf::Kind::kKnown) {
    context_.recurs |= tree_[step.node].player == kChance;
    if (closes_cycle(rule, leaf, index)) return Descent::kFinished;
  }
  if (leaf.kind == Leaf::Kind::kChance || leaf.kind == Leaf::Kind::kKnown) {
    if (leaf.path.size() > kMaxDepth) throw GameError("chance keeps moving, and no seat ever does");
    return walk(rule, leaf, index);
  }
  back_up(rule, leaf, index);
  return Descent::kFinished;
}

Index Search::add_node(Leaf& leaf) {
  if (leaf.kind == Leaf::Kind::kKnown) return leaf.known;
  const bool shared = is_shared(leaf);
  if (const Index known = shared ? find_shared(leaf) : kNone; known != kNone) {
    return known;  // Another leaf of its batch got there first.
  }
  const Index index = tree_.add_node(leaf.state.get(), leaf.player);
  if (shared) positions_.emplace(leaf.key, index);
  Node& node = tree_[index];
  node.settled = leaf.kind == Leaf::Kind::kOver || leaf.kind == Leaf::Kind::kWon;
  node.draws = leaf.kind == Leaf::Kind::kChance && game_->traits.draws;
  node.proof_depth = leaf.kind == Leaf::Kind::kWon ? 1 : 0;
  if (node.settled || game_->spec.step_rewards) {
    tree_.set_payoff(node, leaf.payoff.data(), leaf.discount);
  }
  // A learned model's rewards are never quite zero, so their mean would be that of its errors.
  const bool is_paid = game_->spec.step_rewards && !game_->traits.is_learned && !leaf.path.empty();
  if (is_paid && !context_.bounded) {
    context_.rewards.include(std::span(leaf.payoff).first(game_->spec.num_players));
  }
  if (leaf.num_moves > 0) {
    tree_.expand(node, std::span(leaf.actions).first(leaf.num_moves), leaf.priors.data());
  }
  if (leaf.kind == Leaf::Kind::kOpen) {
    node.evaluation = static_cast<float>(leaf.returns[leaf.player]);
    if (traits_.exact_priors && !leaf.exact_priors.empty())
      tree_.set_exact_priors(node, leaf.exact_priors);
  }
  if (settings_.transpositions) start_values(index, leaf);
  return index;
}

// A move that lets another seat win at once is struck off without a visit, so that it neither uses
// up the budget nor drags its parent's mean down. False if this was no such move, or the last one.
bool Search::refute(Step step) {
  Node& node = tree_[step.node];
  if (node.player == kChance || node.settled) return false;
  Edge& edge = tree_.edges(node)[step.edge_index];
  edge.q = tree_.payoff(tree_[edge.child])[node.player];
  edge.proven = true;
  prove(tree_, game_->spec, node);
  return context_.lost(edge) && !node.settled;
}

// Carries G = reward + discount * G for every seat, and gives each edge its chooser's share.
// `last` is the node where the descent ended, or kNone if it ran into its own path.
template <class R>
void Search::back_up(const R& rule, Leaf& leaf, Index last) {
  if (settings_.transpositions) return back_up_graph(leaf, last);
  const Spec& spec = game_->spec;
  const std::span returns = std::span(leaf.returns).first(spec.num_players);
  const bool plain = !spec.step_rewards && spec.discount == 1;
  const auto visit = [&](Node& node) {
    ++node.visits;
    if (node.player >= 0) node.value_sum += returns[node.player];
  };
  // Turns the returns from `node` into those of the edge above it, by its reward and discount.
  const auto leave = [&](const Node& node, bool by_proof) {
    if (by_proof) {
      std::ranges::copy(tree_.payoff(node), returns.begin());
    } else if (!plain) {
      const double discount = tree_.discount(node);
      for (size_t seat = 0; seat < returns.size(); ++seat) {
        returns[seat] *= discount;
        if (spec.step_rewards) returns[seat] += tree_.payoff(node)[seat];
      }
    }
  };

  const Node* below = last == kNone ? nullptr : &tree_[last];
  if (below != nullptr) {
    visit(tree_[last]);
    if (!leaf.path.empty()) leave(*below, below->settled);
  }
  for (size_t depth = leaf.path.size(); depth-- > 0;) {
    const Step step = leaf.path[depth];
    Node& node = tree_[step.node];
    Edge& edge = tree_.edges(node)[step.edge_index];
    rule.cross(edge, returns);

    const int seat = node.seat();
    const bool proven = settings_.solver && below != nullptr && below->settled;
    const double value = proven ? tree_.payoff(*below)[seat] : returns[seat];
    edge.q = proven || edge.visits == 0 ? value : rule.average(edge, value);
    ++edge.visits;
    if (proven && !edge.proven) {
      edge.proven = true;
      prove(tree_, spec, node);
    }
    if (const Edge* better = rule.proven_alternative(context_, node, edge)) {
      std::ranges::copy(tree_.payoff(tree_[better->child]), returns.begin());
    }
    visit(node);
    unmark(rule, step);
    if (depth > 0) leave(node, rule.passes_proof_up(node));
    below = &node;
  }
  end_simulation(leaf);
}

// The leaf's returns have been carried up to the root.
void Search::end_simulation(const Leaf& leaf) {
  for (int seat = 0; seat < game_->spec.num_players; ++seat) {
    root_returns_[seat] += leaf.returns[seat];
    if (!context_.bounded) context_.extents[seat].include(leaf.returns[seat]);
  }
  stats.simulations += leaf.path.empty() ? 0 : 1;
  --pending_;
}

template <class R>
void Search::rescore(const R& rule, const Node& node, int edge_index) {
  if constexpr (requires { &R::score; }) {
    tree_.scores(node)[edge_index] =
        rule.score(context_, tree_.edges(node)[edge_index], context_.scale);
  }
}

template <class R>
void Search::unmark(const R& rule, Step step) {
  Node& node = tree_[step.node];
  --node.pending;
  --tree_.edges(node)[step.edge_index].pending;
  rescore(rule, node, step.edge_index);
}

void Search::unmark_collisions() {
  std::visit(
      [&](const auto& rule) {
        for (const Step step : collided_) unmark(rule, step);
      },
      settings_.rule);
  collided_.clear();
}

}  // namespace pymcts

#pragma once

#include <chrono>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <unordered_map>
#include <vector>

#include "search/leaf.h"
#include "search/settings.h"
#include "search/tree.h"

namespace pymcts {

using Clock = std::chrono::steady_clock;

enum class Stop : uint8_t { kSimulations, kTime, kMemory, kProof, kAsked };

struct Stats {
  uint64_t simulations = 0;
  uint64_t evaluations = 0;
  uint64_t cache_hits = 0;
  uint64_t collisions = 0;
};

// One tree, its rule and its limits. It never evaluates: it hands out leaves and takes them back.
//
//   descend(leaf) -> examine(leaf) -> [the caller evaluates an open leaf] -> finish(leaf)
//
// Owned by one thread at a time, except that `examine` may run for several leaves at once.
class Search {
 public:
  enum class Descent : uint8_t {
    kLeaf,       // the leaf is pending, and waits to be examined
    kFinished,   // the leaf has been backed up, and is free again
    kCollision,  // it met a pending leaf; its marks deflect others until `forget_collisions`
  };

  Search(std::shared_ptr<const Game> game, const Settings& settings, Random random);

  // Between searches.
  void configure(const Settings& settings);
  void set_budget(uint32_t simulations, std::optional<double> seconds);
  void set_root(const void* state);
  // Moves the root down by a legal action or outcome, and keeps what is known below it.
  void advance(int action);
  // Replaces the root's priors (per action), and counts `value` as one more visit of the root.
  void refresh_root(std::span<const double> priors, double value);
  // Frees the tree, but keeps the root state.
  void discard_tree();

  void begin();
  // How many more leaves may be pending now.
  int room() const;
  bool done() const { return pending_ == 0 && room() == 0; }
  // Ends the search early if its time has passed.
  void check_time() {
    if (settings_.seconds && seconds() >= *settings_.seconds) cut_short_ = Stop::kTime;
  }
  // Ends it early, once the root is evaluated and the pending leaves are back.
  void stop() { cut_short_ = Stop::kAsked; }
  // Once it is done: plays the root moves that it never tried, in case one of them wins at once.
  void prove_overlooked_win();

  Descent descend(Leaf& leaf);
  // Plays the leaf's action, and sets its kind.
  void examine(Leaf& leaf) const;
  // Opens a leaf that only a time limit has ended, so that an evaluator says what it is worth.
  void reopen_if_truncated(Leaf& leaf) const;
  // Lists an open leaf's legal actions.
  void list_moves(Leaf& leaf) const;
  // Adds the leaf to the tree and backs it up, or else descends further with it.
  Descent finish(Leaf& leaf);
  void forget_collisions() {
    if (!collided_.empty()) unmark_collisions();
  }
  // Drops every pending leaf, after an error.
  void cancel();

  // The members that every simulation reads.
  void prefetch_members() const;
  // With those at hand: what it takes to finish this leaf, and to descend again.
  void prefetch_for(const Leaf& leaf) const;

  const Game& game() const { return *game_; }
  const Settings& settings() const { return settings_; }
  const Tree& tree() const { return tree_; }
  const Context& context() const { return context_; }
  const Endings& endings() const { return endings_; }
  Random& random() { return random_; }
  const void* root_state() const { return root_state_.get(); }
  // kNone until the root has been evaluated.
  Index root() const { return context_.root; }
  // Whether the rule has begun a search of this root, and so can judge it.
  bool has_searched_root() const { return has_searched_root_; }
  // Without the root's noise.
  double clean_prior(Index node, int move) const {
    if (tree_[node].draws) return tree_.prior(tree_[node], move) / tree_[node].tried_prior;
    return node == root() && !clean_priors_.empty() ? clean_priors_[move]
                                                    : tree_.prior(tree_[node], move);
  }
  size_t bytes() const;
  // For a rule that shares positions: the node of one, or kNone.
  Index find(uint64_t key) const;
  // Where a pending leaf, other than the root, comes from. The state moves when the tree grows.
  const void* parent_state(const Leaf& leaf) const { return tree_.state(leaf.path.back().node); }
  int last_action(const Leaf& leaf) const { return action_of(leaf.path.back()); }
  // The actions from the root to a pending leaf.
  std::vector<int> actions_to(const Leaf& leaf) const;

  Stats stats;  // of the current search; the caller counts evaluations and cache hits
  // Empty while it goes on.
  std::optional<Stop> stop_reason() const;
  double seconds() const;
  // The sum over this search's simulations and, if it made one, the root's evaluation.
  const Returns& root_returns() const { return root_returns_; }

 private:
  // A descent that is to go on from `node`, which has just been evaluated.
  struct Paused {
    StateBuffer state;
    std::vector<Step> path;
    Journey journey;
    Index node;
  };

  template <class R>
  Descent walk(R& rule, Leaf& leaf, Index from);
  template <class R>
  int choose(R& rule, Leaf& leaf, Index index);
  template <class R>
  Descent attach(R& rule, Leaf& leaf);
  template <class R>
  void back_up(const R& rule, Leaf& leaf, Index last);
  template <class R>
  void rescore(const R& rule, const Node& node, int edge_index);
  template <class R>
  void unmark(const R& rule, Step step);
  template <class R>
  bool closes_cycle(const R& rule, Leaf& leaf, Index next);
  void rescore_all(const Node& node);

  // With transpositions, in graph.cpp.
  Index find_transposition(const Leaf& leaf) const;
  Index find_new_root();
  void start_values(Index index, const Leaf& leaf);
  void read_children(const Node& node);
  void read_proofs(Node& node);
  void unwind(Leaf& leaf, size_t length);
  bool ends_in_cycle(Leaf& leaf, Index next);
  void back_up_graph(Leaf& leaf, Index last);
  void note_extents(const Leaf& leaf, Index last);

  // With chance that is sampled, in drawing.cpp.
  int draw(Leaf& leaf, Index index);
  int find_outcome(Index index, Leaf& leaf) const;
  Index find_drawn_root(int outcome);

  // With hidden information, in worlds.cpp.
  Descent descend_in_world(Leaf& leaf);
  void enter_world(Leaf& leaf, size_t number);
  int follow(Leaf& leaf, Index index);
  Descent play_in_world(Leaf& leaf, int action);
  bool follows_priors(int seat) const;
  bool is_forced(Leaf& leaf) const;
  void collect_rewards(Leaf& leaf);
  Index find_information(Leaf& leaf) const;
  Descent finish_in_world(Leaf& leaf);
  void blend_with_rollout(Leaf& leaf);
  void pause(Leaf& leaf, Index index);
  void back_up_legs(Leaf& leaf);
  void mark(Step step, int change);

  void end_simulation(const Leaf& leaf);
  Descent hand_out(Leaf& leaf);
  void close_last(Leaf& leaf) const;
  int action_of(Step step) const {
    const Node& node = tree_[step.node];
    return tree_.action(node, tree_.edges(node)[step.edge_index].move);
  }
  void unmark_collisions();
  void collide(const Leaf& leaf);
  bool wins_at_once(Leaf& leaf) const;
  bool is_shared(const Leaf& leaf) const;
  Index find_shared(const Leaf& leaf) const;
  Index add_node(Leaf& leaf);
  void note_ending(const Leaf& leaf);
  void shift_values(Unfinished why);
  void fill_in_endings(Leaf& leaf);
  bool refute(Step step);
  void expand_uniformly(Index index, const void* state);
  int list_actions(const void* state, bool is_root, Action* out) const;
  void prepare_root();
  void add_root_noise(const Dirichlet& noise);
  void move_extents_to(const Node& new_root);
  void forget_root();
  void forget_values();
  bool root_is_decided() const;

  // The members that every simulation reads come first, and end within `context_`.
  std::shared_ptr<const Game> game_;
  int pending_ = 0;
  uint32_t leaves_made_ = 0;
  int root_win_ = -1;  // a root move that wins at once
  RuleTraits traits_;  // of its rule
  bool has_searched_root_ = false;
  std::optional<Stop> cut_short_;
  std::vector<Step> collided_;  // the steps of the paths that collided
  Random random_;
  Returns root_returns_{};
  Settings settings_;
  Tree tree_;
  Context context_;

  // Set while every value in the tree lacks final rewards, because no ending has been met yet.
  std::optional<Unfinished> awaiting_endings_;
  StateBuffer root_state_;
  std::unordered_multimap<uint64_t, Index> positions_;  // the shared nodes, by their key's hash
  Clock::time_point start_;
  std::vector<double> clean_priors_;  // the root's, from before noise was first added
  Endings endings_;                   // kept when the tree is dropped: they describe the game
  Leaf scratch_;

  // With hidden information.
  bool is_observed_ = false;  // as its leaves are
  uint64_t world_seed_ = 0;
  std::vector<StateBuffer> worlds_;  // the first few, by their number
  std::vector<Paused> paused_;
};

}  // namespace pymcts

#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <vector>

#include "search/endings.h"
#include "search/game.h"
#include "search/kernels.h"
#include "search/pool.h"

namespace pymcts {

// One value for each seat.
using Returns = std::array<double, kMaxPlayers>;

struct Step {
  Index node;
  int edge_index;
};

// With hidden information: what a descent has met in its world, besides its path.
struct Journey {
  // From one step of the path to the next.
  struct Leg {
    Returns rewards{};
    double discount = 1;
  };

  void restart() {
    legs.clear();
    turns = {};
    plies = 0;
  }

  std::vector<Leg> legs;
  std::array<uint16_t, kMaxPlayers> turns{};  // that each seat has had
  int plies = 0;
  Random luck{0};  // for chance, and for the moves that follow priors
};

// One descent, from the root to its backup. It is reused, so it allocates only while it warms up.
// Different threads may work on different leaves of one tree, between `descend` and `finish`.
struct Leaf {
  enum class Kind : uint8_t {
    kOpen,    // needs an evaluation
    kOver,    // the game has ended
    kWon,     // the mover wins with its next action
    kChance,  // the descent goes on below it
    kKnown,   // a shared position: likewise
  };

  explicit Leaf(const Game& game) : state(game), next_state(game) {}

  // Makes room to list every action of the game.
  void reserve_moves(int num_actions) {
    if (priors.size() >= padded(num_actions) && actions.size() >= priors.size()) return;
    priors.resize(padded(num_actions));
    actions.resize(priors.size());
  }

  // Forgets what the last descent found.
  void reset() {
    kind = Kind::kOpen;
    discount.reset();
    is_last = false;
    num_moves = 0;
    unfinished.reset();
    unfinished_share = 0;
  }

  // The members that most leaves use come first, and end within `returns`.
  std::vector<Step> path;   // empty for the root's own evaluation
  uint64_t seed = 0;        // for a rollout
  int cycles = 0;           // that have been taken off the path
  uint32_t number = 0;      // how many leaves its tree handed out before it
  bool is_stepped = false;  // a draw has already put its position in `state`

  // Written by Search::examine, or by a backend that has its own model of the game.
  Kind kind = Kind::kOpen;
  // With step rewards: the search goes no deeper, and the evaluation stands for all that would
  // follow.
  bool is_last = false;
  bool is_observed = false;  // Its evaluator sees only what the mover does.
  int player = 0;
  StateBuffer state;
  // With step rewards: replaces the game's discount for the step into this leaf.
  std::optional<float> discount;

  // The evaluation. With no moves, the node gets uniform priors if it is visited again.
  int num_moves = 0;
  // Set by an evaluator that plays games rather than estimates them. `returns` then lacks the final
  // rewards of this share of its games, and the search fills those in.
  std::optional<Unfinished> unfinished;
  double unfinished_share = 0;
  std::vector<Action> actions;
  std::vector<float> priors;
  std::vector<double> exact_priors;  // empty unless the evaluator gives probabilities
  Returns returns{};

  // Also written by Search::examine.
  std::array<float, kMaxPlayers> payoff{};  // as Node::payoff
  StateBuffer next_state;                   // after the winning action; see also worlds.cpp
  uint64_t key = 0;                         // if positions are shared
  Index known = kNone;                      // if they are: the node that this position has
  Journey journey;
};

}  // namespace pymcts

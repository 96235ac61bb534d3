#pragma once

#include <array>
#include <cmath>
#include <cstdint>
#include <limits>
#include <optional>
#include <span>
#include <vector>

#include "search/game.h"
#include "search/kernels.h"
#include "search/pool.h"

namespace pymcts {

// Leaves room for the pending count, which selection adds to the visits.
inline constexpr uint32_t kMaxVisits = std::numeric_limits<uint32_t>::max() - (1 << 16);

// A position. Its *moves* are its legal actions (or chance outcomes), numbered from 0. An untried
// move is only a prior and an action, 6 bytes; a tried one also has an *edge*, found by its index.
struct Node {
  double value_sum = 0;    // the mover's returns from here, the node's own evaluation included
  uint32_t visits = 0;     // likewise
  float evaluation = 0;    // the evaluator's value for the mover
  Index moves = kNone;     // kNone until expanded
  Index edges = 0;         // the first of its edges
  Index payoff = kNone;    // per seat: the reward on arrival, or once settled the whole return
  float tried_prior = 0;   // the sum over edges
  float next_prior = -1;   // of `next_move`; negative once all are tried
  uint16_t next_move = 0;  // the first untried move with the highest prior
  uint16_t num_moves = 0;
  uint16_t num_edges = 0;
  uint16_t pending = 0;
  uint16_t proof_depth = 0;       // plies to the end, once settled
  int8_t player = 0;              // a seat, kChance or kTerminal
  bool settled : 1 = false;       // finished or proven: descents end here
  bool has_fallback : 1 = false;  // some move is proven, and not to lose
  bool sampled : 1 = false;       // lists only a few of its moves so far, and always an untried one
  bool repeats_draw : 1 = false;  // chance drew `next_move` for a descent that then collided
  bool has_discount : 1 = false;  // its payoff is followed by a discount of its own
  bool draws : 1 = false;         // chance that is sampled: see drawing.cpp

  double value() const { return value_sum / visits; }
  // Whose return its edges hold: the mover's, or seat 0's where chance moves.
  int seat() const { return player < 0 ? 0 : player; }
  bool has_untried() const { return num_edges < num_moves; }
};

// Statistics live on edges, so that several may lead to one node.
struct Edge {
  double q;  // the chooser's mean return; a guess before the first visit, exact once proven
  uint32_t visits;
  Index child;  // kNone while the first visit is pending
  float prior;
  uint16_t move;
  uint16_t pending : 14;  // descents under way; virtual loss is derived from it, never stored
  uint16_t proven : 1;
  uint16_t flag : 1;  // the rule's own: see Rule::link
};

static_assert(sizeof(Node) == 48 && sizeof(Edge) == 24);

// The storage of one search. It knows no selection rule, and nothing in it recurses.
class Tree {
 public:
  explicit Tree(const Game& game);
  Tree(const Tree&) = delete;
  ~Tree() { clear(); }

  Node& operator[](Index node) { return storage_.nodes[node]; }
  const Node& operator[](Index node) const { return storage_.nodes[node]; }
  const void* state(Index node) const { return storage_.states.at(node * state_words_); }

  std::span<Edge> edges(const Node& node) {
    return {storage_.edges.at(node.edges), node.num_edges};
  }
  std::span<const Edge> edges(const Node& node) const {
    return {storage_.edges.at(node.edges), node.num_edges};
  }
  // Parallel to `edges`, and kept apart so that selection reads 8 bytes an edge.
  std::span<Score> scores(const Node& node) {
    return {storage_.scores.at(node.edges), node.num_edges};
  }

  // A drawn outcome needs two slots. The high halves come after all the low ones.
  int action(const Node& node, int move) const {
    const Action* slot = storage_.actions.at(node.moves + move);
    return node.draws ? slot[0] | slot[node.num_moves] << 16 : slot[0];
  }
  float prior(const Node& node, int move) const {
    return std::abs(storage_.priors[node.moves + move]);
  }
  // In double precision if it was given so.
  double exact_prior(const Node& node, int move) const {
    return storage_.exact_priors.size() == 0 ? prior(node, move)
                                             : storage_.exact_priors[node.moves + move];
  }
  bool tried(const Node& node, int move) const {
    return std::signbit(storage_.priors[node.moves + move]);
  }
  // -1 if the node has no such action.
  int find_move(const Node& node, int action) const;
  // Null if the move is untried.
  const Edge* find_edge(const Node& node, int move) const;

  std::span<const float> payoff(const Node& node) const {
    return {storage_.payoffs.at(node.payoff), num_players_};
  }
  // Of the step into the node.
  double discount(const Node& node) const {
    return node.has_discount ? storage_.payoffs[node.payoff + num_players_] : game_.spec.discount;
  }

  // Only with transpositions, and for each seat: a node's value, and its own evaluation.
  std::span<double> values(Index node) {
    return {storage_.values.at(2 * num_players_ * node), num_players_};
  }
  std::span<double> evaluations(Index node) {
    return {values(node).data() + num_players_, num_players_};
  }
  // Makes room for those of the latest node.
  void add_values() { storage_.values.grow(2 * num_players_); }

  Index add_node(const void* state, int player);
  void expand(Node& node, std::span<const Action> actions, const float* priors);
  void set_priors(Node& node, std::span<const float> priors);
  void set_exact_priors(Node& node, std::span<const double> priors);
  // Only a node's first payoff may come with a discount.
  void set_payoff(Node& node, const float* payoff, std::optional<float> discount = {});
  // Gives an untried move its edge, and returns the edge index. The edge's score is not yet set.
  int try_move(Node& node, int move);
  // For a node that `draws`. Gives a new outcome a move and an edge, whose index it returns.
  int add_outcome(Node& node, int outcome);
  // In a node that `draws`, an edge's prior counts its draws.
  void count_draw(Node& node, int edge_index);
  // The edge index of any move, tried or not.
  int edge_index_of(Node& node, int move);

  // Makes a copy of `node` node 0, and keeps only what can be reached from it. Returns the new
  // index of each old node, or kNone. `node` itself has one only if a cycle leads back to it.
  std::vector<Index> keep_reachable(Index node);
  void clear();
  // Clears, and returns the memory too.
  void discard();

  // All that a step from the node may read, so that the cache misses overlap.
  void prefetch_step(Index index) const {
    const Node& node = (*this)[index];
    prefetch_lines<3>(storage_.edges.at(node.edges));
    prefetch_lines<1>(state(index));
    if (node.moves == kNone) return;
    prefetch_lines<1>(storage_.priors.at(node.moves + node.next_move));
    prefetch_lines<1>(storage_.actions.at(node.moves + node.next_move));
  }
  // What is likely to be read in adding a leaf, and in the next descent.
  void prefetch_visit(bool with_scores) const;

  size_t size() const { return storage_.nodes.size(); }
  size_t bytes() const;

 private:
  struct Storage {
    Pool<Node> nodes;
    Pool<uint64_t> states;
    Pool<float> payoffs;
    Pool<Edge> edges;
    Pool<Score> scores;
    Pool<float> priors;  // the sign bit marks a tried move
    Pool<Action> actions;
    Pool<double> exact_priors;  // parallel to `priors`, or empty
    Pool<double> values;        // empty without transpositions
    size_t held_bytes = 0;      // behind the states, if those are references
  };

  void find_next_move(Node& node);
  Index allocate_edges(unsigned count);
  void copy_node(const Tree& source, Index index);

  const Game& game_;
  size_t state_words_;
  size_t num_players_;
  Storage storage_;
  // A node's edges double as it widens. Outgrown blocks of 2^i wait here, linked through `child`.
  std::array<Index, 17> free_edges_{};
};

}  // namespace pymcts

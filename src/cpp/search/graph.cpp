// The search with transpositions, after KataGo's graph search.
//
// A node may have several parents, so a running mean of the simulations that passed through an edge
// would miss what the others found. Instead each edge only counts how often it was chosen, and a
// node's value is computed afresh from its children's:
//
//   value = (evaluation + sum of visits * child's value) / (1 + sum of visits)
//
// Where positions recur, a line passes the same nodes again and again, and would pay for their
// exploration each time. There a poorer move gives most of its weight to the best.
//
// Only the nodes on a simulation's path are computed. Other parents catch up at their next visit.
#include <algorithm>
#include <cmath>

#include "search/search.h"
#include "search/solver.h"

namespace pymcts {
namespace {

// A simulation ends after so many cycles, since a graph may have no leaf left to reach.
constexpr int kMaxCycles = 64;

// Where positions recur, a poorer move keeps the weight of sqrt(kKeptWeight * prior * N) visits.
// With none, a cycle that costs nothing would hold on to too high an evaluation for ever.
constexpr double kKeptWeight = 0.1;

// A seat's return for the step into `node`, if it gets `onward` from there.
double on_arrival(const Context& context, const Node& node, int seat, double onward) {
  const double reward = context.spec.step_rewards ? context.tree.payoff(node)[seat] : 0;
  return reward + context.tree.discount(node) * onward;
}

// A seat's expected return for any step into the node.
[[gnu::always_inline]] inline double worth(const Context& context, Index index, int seat) {
  const Node& node = context.tree[index];
  if (node.settled) return context.tree.payoff(node)[seat];
  return on_arrival(context, node, seat, context.tree.values(index)[seat]);
}

// The weighted mean of some returns, for every seat.
class Mean {
 public:
  explicit Mean(int seats) : seats_(seats) {}

  template <class Return>
  void add(double weight, Return of_seat) {
    for (int seat = 0; seat < seats_; ++seat) sums_[seat] += weight * of_seat(seat);
    weight_ += weight;
  }
  void write(std::span<double> out) const {
    for (int seat = 0; seat < seats_; ++seat) out[seat] = sums_[seat] / weight_;
  }

 private:
  int seats_;
  Returns sums_{};
  double weight_ = 0;
};

// The visits are a fair sample of the outcomes. Once all are known, their probabilities are exact.
Mean average_outcomes(const Context& context, const Node& node) {
  Mean mean(context.spec.num_players);
  const std::span<const Edge> edges = context.tree.edges(node);
  const bool knows_all = !node.has_untried() && std::ranges::all_of(edges, &Edge::visits);
  for (const Edge& edge : edges) {
    if (edge.visits == 0) continue;
    mean.add(knows_all ? edge.prior : static_cast<double>(edge.visits),
             [&](int seat) { return worth(context, edge.child, seat); });
  }
  return mean;
}

// Of the moves with at least sqrt(N) visits, since fewer may have been lucky. Null if there is
// none.
const Edge* best_trusted(const Context& context, const Node& node) {
  const Edge* best = nullptr;
  for (const Edge& edge : context.tree.edges(node)) {
    if (uint64_t{edge.visits} * edge.visits < node.visits || context.lost(edge)) continue;
    if (best == nullptr || edge.q > best->q) best = &edge;
  }
  return best;
}

// The mover would not play a move that is proven lost, or one that is worse than a proven move.
template <bool kRecurs>
Mean average_moves(const Context& context, const Node& node, std::span<const double> evaluation) {
  Mean mean(context.spec.num_players);
  mean.add(1, [&](int seat) { return evaluation[seat]; });
  const Edge* fallback = node.has_fallback ? best_proof(context.tree, context.spec, node) : nullptr;
  const auto add = [&](double weight, const Edge& edge) {
    const Edge& played = fallback != nullptr && fallback->q > edge.q ? *fallback : edge;
    mean.add(weight, [&](int seat) { return worth(context, played.child, seat); });
  };
  const Edge* best = kRecurs ? best_trusted(context, node) : nullptr;
  double given_up = 0;
  for (const Edge& edge : context.tree.edges(node)) {
    if (edge.visits == 0 || context.lost(edge)) continue;
    double weight = edge.visits;
    if (best != nullptr && edge.q < best->q) {
      weight = std::min(weight, std::sqrt(kKeptWeight * edge.prior * node.visits));
      given_up += edge.visits - weight;
    }
    add(weight, edge);
  }
  if (best != nullptr) add(given_up, *best);
  return mean;
}

}  // namespace

// A step's reward is stored in the node that it leads to, and a key need not cover it.
Index Search::find_transposition(const Leaf& leaf) const {
  const auto [first, last] = positions_.equal_range(leaf.key);
  const auto found = std::find_if(first, last, [&](const auto& entry) {
    const Node& node = tree_[entry.second];
    const auto rewards = std::span(leaf.payoff).first(game_->spec.num_players);
    return node.player == leaf.player &&
           (!game_->spec.step_rewards || std::ranges::equal(tree_.payoff(node), rewards)) &&
           game_->has_same_key(tree_.state(entry.second), leaf.state.get());
  });
  return found == last ? kNone : found->second;
}

// The node of the position that `advance` has put in `scratch_`, if another path led there.
Index Search::find_new_root() {
  scratch_.player = game_->arrive(scratch_.state.get(), scratch_.payoff.data());
  if (scratch_.player == kTerminal) return kNone;
  scratch_.key = game_->key(scratch_.state.get());
  return find_transposition(scratch_);
}

// A chance node borrows its parent's values, in case a cycle meets it before it has its own.
void Search::start_values(Index index, const Leaf& leaf) {
  tree_.add_values();
  Node& node = tree_[index];
  const double* values =
      node.player == kChance ? tree_.values(leaf.path.back().node).data() : leaf.returns.data();
  std::copy_n(values, game_->spec.num_players, tree_.values(index).begin());
  std::copy_n(values, game_->spec.num_players, tree_.evaluations(index).begin());
  node.visits = node.player == kChance ? 0 : 1;
  node.value_sum = node.evaluation;
}

// A chance child is averaged afresh. It is seldom shared itself, so nothing else would tell a move
// that is out of favour what the search has since learned about its outcomes.
void Search::read_children(const Node& node) {
  for (Edge& edge : tree_.edges(node)) {
    if (edge.visits == 0) continue;
    const Node& child = tree_[edge.child];
    if (child.player == kChance && !child.settled && child.visits > 0) {
      average_outcomes(context_, child).write(tree_.values(edge.child));
    }
    edge.q = worth(context_, edge.child, node.seat());
  }
  rescore_all(node);
}

// Takes over the proofs of the node's children, whichever parent they were found through.
void Search::read_proofs(Node& node) {
  for (Edge& edge : tree_.edges(node)) {
    if (edge.proven || edge.child == kNone || !tree_[edge.child].settled) continue;
    edge.q = worth(context_, edge.child, node.seat());
    edge.proven = true;
    prove(tree_, game_->spec, node);
  }
}

// Takes steps off the path until `length` are left. Counts each, and computes its node afresh.
void Search::unwind(Leaf& leaf, size_t length) {
  for (; leaf.path.size() > length; leaf.path.pop_back()) {
    const auto [index, edge_index] = leaf.path.back();
    Node& node = tree_[index];
    Edge& edge = tree_.edges(node)[edge_index];
    --node.pending;
    --edge.pending;
    // Cycles can visit a node far more often than the root.
    if (node.visits < kMaxVisits) {
      ++node.visits;
      ++edge.visits;
    }
    if (settings_.solver) read_proofs(node);
    read_children(node);

    const Mean mean = node.player == kChance ? average_outcomes(context_, node)
                      : context_.recurs
                          ? average_moves<true>(context_, node, tree_.evaluations(index))
                          : average_moves<false>(context_, node, tree_.evaluations(index));
    mean.write(tree_.values(index));
    if (node.player >= 0) node.value_sum = tree_.values(index)[node.player] * node.visits;
  }
}

// If `next` is on the path, the cycle is backed up and taken off it, and the descent goes on from
// there. Were it to end, few descents would get far in a game where most moves can be undone.
bool Search::ends_in_cycle(Leaf& leaf, Index next) {
  if (tree_[next].pending == 0) return false;
  const auto met = std::ranges::find(leaf.path, next, &Step::node);
  if (met == leaf.path.end()) return false;
  context_.recurs = true;
  if (++leaf.cycles < kMaxCycles) {
    unwind(leaf, met - leaf.path.begin());
    return false;
  }
  back_up_graph(leaf, next);
  return true;
}

void Search::back_up_graph(Leaf& leaf, Index last) {
  const bool is_simulation = !leaf.path.empty();
  if (!context_.bounded) note_extents(leaf, last);
  unwind(leaf, 0);
  std::ranges::transform(tree_.values(root()), root_returns_.begin(),
                         [&](double value) { return value * tree_[root()].visits; });
  stats.simulations += is_simulation ? 1 : 0;
  --pending_;
}

// The path has lost the rewards of its cycles, so the value of its first move counts as well.
void Search::note_extents(const Leaf& leaf, Index last) {
  for (int seat = 0; seat < game_->spec.num_players; ++seat) {
    double value = leaf.path.empty() ? tree_.values(last)[seat] : worth(context_, last, seat);
    for (size_t depth = leaf.path.size(); depth-- > 1;) {
      value = on_arrival(context_, tree_[leaf.path[depth].node], seat, value);
    }
    context_.extents[seat].include(value);
    if (leaf.path.size() > 1 && tree_[leaf.path[1].node].visits > 0) {
      context_.extents[seat].include(worth(context_, leaf.path[1].node, seat));
    }
  }
}

}  // namespace pymcts

#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <span>

#include "search/endings.h"
#include "search/solver.h"
#include "search/tree.h"

namespace pymcts {

// The budget of a search that something else will end.
inline constexpr uint32_t kEndless = (1U << 31) - 1;

// Maps returns from a game's own units to -1 .. 1.
struct Scale {
  double middle = 0;
  double factor = 1;

  static Scale between(double low, double high) {
    return {(low + high) / 2, high > low ? 2 / (high - low) : 0};
  }
  double operator()(double value) const { return (value - middle) * factor; }
};

// The mean size of the rewards that are not zero.
struct RewardSize {
  double sum = 0;
  int64_t count = 0;

  void include(std::span<const float> rewards) {
    for (const float reward : rewards) {
      sum += std::abs(reward);
      count += reward != 0 ? 1 : 0;
    }
  }
  double mean() const { return count > 0 ? sum / static_cast<double>(count) : 0; }
};

// What a rule may see and use while it chooses.
struct Context {
  const Spec& spec;
  Tree& tree;
  Random& random;
  Index root = kNone;
  bool bounded = true;
  // With transpositions: whether the search has met a cycle, or chance has led to a shared node.
  bool recurs = false;
  Scale scale;       // the game's; the identity if unbounded
  double worst = 0;  // the lowest return, if bounded
  double virtual_loss = 1;
  // For each seat, if unbounded: the returns that simulations have brought back to the root.
  std::array<Extent, kMaxPlayers> extents{};
  RewardSize rewards{};  // of the steps that the search has met, if unbounded

  // Kept this short so that every step of a descent has it inlined.
  Scale scale_at(const Node& node) const { return bounded ? scale : unbounded_scale_at(node); }

  // As wide as the returns seen so far. The means of a node's moves alone would not do: the worse
  // of two would always look like a total loss.
  [[gnu::noinline]] Scale unbounded_scale_at(const Node& node) const {
    Extent means;
    means.include(node.value());
    for (const Edge& edge : tree.edges(node)) means.include(edge.q);
    const double width = extents[node.player].width();
    return {(means.low + means.high) / 2, width > 0 ? 2 / std::max(width, means.width()) : 0};
  }

  bool lost(const Edge& edge) const { return edge.proven && edge.q <= worst; }

  // The edge's scaled mean, with each pending descent counted as `virtual_loss` lost games.
  double q_with_virtual_loss(const Edge& edge, Scale scale) const {
    const double q = scale(edge.q);
    const double losses = virtual_loss * edge.pending;
    return losses == 0 ? q : (q * edge.visits - losses) / (edge.visits + losses);
  }
};

// What a rule makes of the root, for the result of a search.
struct RootSummary {
  std::span<double> policy;  // per move, in any unit; arrives holding the visits
  int best = -1;             // the move to play; -1 leaves it to the policy
  double value = 0;          // arrives holding the root's mean
};

// What a rule asks of the search around it.
struct RuleTraits {
  // Whether root noise is Dirichlet noise on the priors; if not, `begin` draws its own.
  bool dirichlet_noise = true;
  // Priors that come as probabilities are kept in double precision too.
  bool exact_priors = false;
  // A wide node lists all its moves at once, and not a sample first.
  bool needs_every_move = false;
  // As in alpha-zero-general, positions with equal keys share a node, edges keep running means, and
  // a new root keeps all nodes. For two players with zero sum, without the solver. A position that
  // repeats on one path is worth 0 there.
  bool shares_positions = false;
  // Any proof of the root ends the search, though a quicker win may exist.
  bool ends_at_first_proof = false;
};

// A rule is a compile-time policy of the one search. It derives from this struct, hides the
// defaults that do not suit it, and adds
//
//   int select(Context&, Index node)   the index of the edge to follow; Tree::try_move makes one
//
// It may also add this, which is then cached in Tree::scores whenever an edge changes:
//
//   static Score score(const Context&, const Edge&, Scale)
struct Rule {
  static constexpr RuleTraits kTraits{};

  // Called once the root is expanded, before the first simulation of each search.
  void begin(Context& /*context*/, uint32_t /*simulations*/, bool /*noisy*/) {}

  // The edge's q after one more return; `visits` does not count that yet, and is at least 1.
  static double average(const Edge& edge, double value) {
    return edge.q + (value - edge.q) / (edge.visits + 1.);
  }

  // Called when an edge gets its child, in which `mover` is to move.
  static void link(Edge& /*edge*/, const Node& /*child*/, int /*mover*/) {}
  // Called with each seat's return as it is carried up an edge.
  static void cross(const Edge& /*edge*/, std::span<double> /*returns*/) {}

  // Whether a node on the path passes its proven return up, in place of the simulation's.
  static bool passes_proof_up(const Node& node) { return node.settled; }
  // A proven move whose return goes up in place of that of `edge`, or null. Proven moves get no
  // visits, so a poorer move would otherwise speak for the node.
  static const Edge* proven_alternative(const Context& context, const Node& node,
                                        const Edge& edge) {
    return fallback_for(context.tree, context.spec, node, edge);
  }

  void summarise_root(const Context& /*context*/, RootSummary& /*summary*/) const {}
};

// A proven move has nothing more to teach, so simulations go to the others.
inline constexpr Score kClosedScore{-1e30F, 0};

// The node's scores. Those of an unbounded game depend on the siblings, so they are made afresh.
template <class R>
std::span<const Score> current_scores(Context& context, const Node& node, Scale scale) {
  const std::span<Score> scores = context.tree.scores(node);
  if (!context.bounded) {
    std::ranges::transform(context.tree.edges(node), scores.begin(),
                           [&](const Edge& edge) { return R::score(context, edge, scale); });
  }
  return scores;
}

}  // namespace pymcts

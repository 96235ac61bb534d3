#include "engine/prover.h"

#include <algorithm>
#include <utility>

#include "backends/rollout.h"
#include "search/result.h"
#include "search/solver.h"

namespace pymcts {
namespace {

constexpr uint64_t kSimulationsPerCheck = 64;

Settings solving(uint32_t simulations) {
  Settings settings;
  settings.rule = Uct{};
  settings.simulations = simulations;
  settings.solver = settings.shuffle = true;
  return settings;
}

}  // namespace

Prover::Prover(const std::shared_ptr<const Game>& game, uint32_t simulations, Random random)
    : search_(game, solving(simulations), random), request_(*game) {}

std::optional<Prover::Proof> Prover::prove(const void* state, Interruption* interruption) {
  const RolloutBackend rollouts(search_.game(), 1);
  Request* const request = &request_;
  Leaf& leaf = request_.leaf;
  search_.set_root(state);
  search_.begin();
  while (!search_.done()) {
    const bool is_due = search_.stats.simulations % kSimulationsPerCheck == 0;
    if (is_due && interruption != nullptr) interruption->check();
    for (auto descent = search_.descend(leaf); descent == Search::Descent::kLeaf;) {
      search_.examine(leaf);
      if (leaf.kind == Leaf::Kind::kOpen) rollouts.evaluate({.requests = {&request, 1}});
      descent = search_.finish(leaf);
    }
  }
  const Tree& tree = search_.tree();
  const Node& root = tree[search_.root()];
  if (!root.settled) return std::nullopt;
  Proof proof{.policy = summarise(search_, search_.random()).policy};
  const Edge& best = *best_proof(tree, search_.game().spec, root);
  std::ranges::copy(tree.payoff(tree[best.child]), proof.returns.begin());
  return proof;
}

}  // namespace pymcts

#include "search/solver.h"

#include <algorithm>
#include <array>

namespace pymcts {
namespace {

bool all_proven(const Tree& tree, const Node& node) {
  return !node.has_untried() &&
         std::ranges::all_of(tree.edges(node), [](const Edge& edge) { return edge.proven != 0; });
}

// The deepest outcome, if all have the same payoff.
const Edge* agreed_outcome(const Tree& tree, const Node& node) {
  if (node.draws || !all_proven(tree, node)) return nullptr;
  const Edge* deepest = tree.edges(node).data();
  for (const Edge& edge : tree.edges(node)) {
    const Node &child = tree[edge.child], &other = tree[deepest->child];
    if (!std::ranges::equal(tree.payoff(child), tree.payoff(other))) return nullptr;
    if (child.proof_depth > other.proof_depth) deepest = &edge;
  }
  return deepest;
}

const Edge* deciding_move(const Tree& tree, const Spec& spec, const Node& node) {
  const Edge* best = best_proof(tree, spec, node);
  const bool unbeatable = best != nullptr && best->q >= spec.value_range.value_or(Range{}).high;
  return unbeatable || all_proven(tree, node) ? best : nullptr;
}

}  // namespace

int compare_proofs(const Tree& tree, const Spec& spec, const Edge& a, const Edge& b) {
  if (a.q != b.q) return a.q > b.q ? 1 : -1;
  const auto [low, high] = spec.value_range.value_or(Range{});
  const double draw = (low + high) / 2;
  const int longer = tree[a.child].proof_depth - tree[b.child].proof_depth;
  if (a.q == draw) return 0;
  return a.q > draw ? -longer : longer;
}

const Edge* best_proof(const Tree& tree, const Spec& spec, const Node& node) {
  const Edge* best = nullptr;
  for (const Edge& edge : tree.edges(node)) {
    if (edge.proven && (best == nullptr || compare_proofs(tree, spec, edge, *best) > 0)) {
      best = &edge;
    }
  }
  return best;
}

void prove(Tree& tree, const Spec& spec, Node& node) {
  const auto is_fallback = [&](const Edge& edge) {
    return edge.proven && edge.q > spec.value_range.value_or(Range{}).low;
  };
  node.has_fallback = node.player >= 0 && std::ranges::any_of(tree.edges(node), is_fallback);
  const Edge* edge =
      node.player == kChance ? agreed_outcome(tree, node) : deciding_move(tree, spec, node);
  if (edge == nullptr) return;
  const Node& child = tree[edge->child];
  std::array<float, kMaxPlayers> payoff{};
  std::ranges::transform(tree.payoff(child), payoff.begin(),
                         [&](float value) { return static_cast<float>(spec.discount * value); });
  tree.set_payoff(node, payoff.data());
  node.proof_depth = static_cast<uint16_t>(std::min(child.proof_depth + 1, 0xffff));
  node.settled = true;
}

}  // namespace pymcts

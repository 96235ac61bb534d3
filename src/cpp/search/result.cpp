#include "search/result.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <numeric>
#include <tuple>
#include <utility>

#include "search/solver.h"

namespace pymcts {
namespace {

constexpr size_t kMaxVariation = 1000;

void normalise(std::span<double> weights) {
  const double total = std::reduce(weights.begin(), weights.end());
  for (double& weight : weights) weight /= total;
}

bool any_positive(std::span<const double> weights) { return std::ranges::max(weights) > 0; }

void keep_best_proofs(const Search& search, RootSummary& summary) {
  const Tree& tree = search.tree();
  const Spec& spec = search.game().spec;
  const Node& root = tree[search.root()];
  const Edge& best = *best_proof(tree, spec, root);
  std::ranges::fill(summary.policy, 0);
  for (const Edge& edge : tree.edges(root)) {
    if (edge.proven && compare_proofs(tree, spec, edge, best) == 0) summary.policy[edge.move] = 1;
  }
  summary.best = -1;
  summary.value = best.q;
}

// A proven move's visits stopped at its proof, so they no longer say how good it is. It gets the
// share of every move that looks worse. But a proven loss gets nothing, unless it is better than
// every open move that has been visited.
void weigh_proofs(const Search& search, RootSummary& summary) {
  const Tree& tree = search.tree();
  const Node& root = tree[search.root()];
  bool open_move_leads = false, proof_leads = false;
  for (const Edge& edge : tree.edges(root)) {
    const Edge* fallback = fallback_for(tree, search.game().spec, root, edge);
    if (!edge.proven && edge.visits > 0)
      (fallback == nullptr ? open_move_leads : proof_leads) = true;
    if (fallback == nullptr) continue;
    summary.policy[fallback->move] += std::exchange(summary.policy[edge.move], 0);
    if (summary.best == edge.move) summary.best = fallback->move;
  }
  const bool all_moves_lose = proof_leads && !open_move_leads;
  const auto strike_losses = [&] {
    for (const Edge& edge : tree.edges(root)) {
      const bool loss = edge.proven && search.context().scale(edge.q) < 0;
      if (!search.context().lost(edge) && (!loss || all_moves_lose)) continue;
      summary.policy[edge.move] = 0;
      if (summary.best == edge.move) summary.best = -1;
    }
  };
  strike_losses();
  if (any_positive(summary.policy)) return;
  // Nothing playable was visited, so the prior decides. The floor serves if it all lay on losses.
  for (int move = 0; move < root.num_moves; ++move) {
    summary.policy[move] = std::max<double>(tree.prior(root, move), 1e-300);
  }
  strike_losses();
}

// The highest policy; among equals the highest Q, then the highest prior.
int leading_move(const Tree& tree, const Node& root, std::span<const double> policy) {
  const auto rank = [&](int move) {
    const Edge* edge = tree.find_edge(root, move);
    return std::tuple(edge != nullptr ? edge->q : root.value(), tree.prior(root, move));
  };
  auto best = static_cast<int>(std::ranges::max_element(policy) - policy.begin());
  for (int move = best + 1; move < root.num_moves; ++move) {
    if (policy[move] == policy[best] && rank(move) > rank(best)) best = move;
  }
  return best;
}

int draw_move(const Search& search, const RootSummary& summary,
              const std::optional<Dirichlet>& noise, Random& random) {
  const double temperature = search.settings().temperature;
  if (temperature == 0 && !noise) return summary.best;
  std::vector<double> weights(summary.policy.size());
  if (temperature == 0) {
    weights[summary.best] = 1;
  } else {
    // Dividing by the largest first keeps the power from overflowing.
    const double largest = std::ranges::max(summary.policy);
    std::ranges::transform(summary.policy, weights.begin(), [&](double share) {
      return share > 0 && temperature != 1 ? std::pow(share / largest, 1 / temperature)
                                           : share / largest;
    });
    normalise(weights);
  }
  const Context& context = search.context();
  if (noise) {
    noise->mix_into(weights, context.bounded ? context.scale(summary.value) : 0, random);
  }
  return draw_index(static_cast<int>(weights.size()), 1, random,
                    [&](int move) { return weights[move]; });
}

// The best proof, or else the most visited edge that is not lost.
const Edge* main_line_edge(const Search& search, const Node& node) {
  const Tree& tree = search.tree();
  if (node.settled && node.player >= 0) return best_proof(tree, search.game().spec, node);
  const Edge* best = nullptr;
  for (const Edge& edge : tree.edges(node)) {
    if (edge.visits == 0 || (node.player >= 0 && search.context().lost(edge))) continue;
    if (best == nullptr || edge.visits > best->visits) best = &edge;
  }
  return best;
}

std::vector<int> principal_variation(const Search& search, int first_move) {
  const Tree& tree = search.tree();
  const Node& root = tree[search.root()];
  std::vector line{tree.action(root, first_move)};
  if (search.game().traits.is_learned) return line;  // Its later moves need not be legal.
  const Edge* edge = tree.find_edge(root, first_move);
  std::vector<Index> seen;  // A line ends where it would repeat itself.
  while (edge != nullptr && edge->child != kNone && line.size() < kMaxVariation) {
    const Index index = edge->child;
    if (search.settings().transpositions) {
      if (std::ranges::find(seen, index) != seen.end()) break;
      seen.push_back(index);
    }
    const Node& node = tree[index];
    edge = main_line_edge(search, node);
    if (edge != nullptr) {
      line.push_back(tree.action(node, edge->move));
    } else if (node.settled && node.player >= 0) {
      line.push_back(search.game().winning_action(tree.state(index)));
    }
  }
  return line;
}

// `policy` has a zero for each move, and gets the improved policy.
RootSummary summarise_root(const Search& search, std::span<double> policy) {
  const Tree& tree = search.tree();
  const Node& root = tree[search.root()];
  for (const Edge& edge : tree.edges(root)) policy[edge.move] = edge.visits;
  RootSummary summary{.policy = policy, .value = root.value()};
  if (search.has_searched_root()) {
    std::visit([&](const auto& rule) { rule.summarise_root(search.context(), summary); },
               search.settings().rule);
  }
  (root.settled ? keep_best_proofs : weigh_proofs)(search, summary);
  normalise(policy);
  if (summary.best < 0) summary.best = leading_move(tree, root, policy);
  return summary;
}

}  // namespace

Decision decide(const Search& search, Random& random, std::vector<double>& policy,
                const std::optional<Dirichlet>& move_noise) {
  policy.assign(search.tree()[search.root()].num_moves, 0);
  const RootSummary summary = summarise_root(search, policy);
  return {draw_move(search, summary, move_noise, random), summary.best, summary.value};
}

Result summarise(const Search& search, Random& random) {
  const Tree& tree = search.tree();
  const Node& root = tree[search.root()];
  std::vector<double> policy;
  const Decision summary = decide(search, random, policy);

  const size_t num_actions = search.game().spec.num_actions;
  Result result{.action = tree.action(root, summary.move),
                .visits = std::vector<int64_t>(num_actions),
                .policy = std::vector<double>(num_actions),
                .q = std::vector<double>(num_actions),
                .priors = std::vector<double>(num_actions),
                .value = summary.value,
                .proven = root.settled ? std::optional(summary.value) : std::nullopt,
                .principal_variation = principal_variation(search, summary.best),
                .stats = search.stats,
                .stop = search.stop_reason(),
                .seconds = search.seconds(),
                .nodes = tree.size(),
                .memory_bytes = search.bytes()};
  for (int move = 0; move < root.num_moves; ++move) {
    result.policy[tree.action(root, move)] = policy[move];
    result.priors[tree.action(root, move)] = search.clean_prior(search.root(), move);
  }
  for (const Edge& edge : tree.edges(root)) {
    result.visits[tree.action(root, edge.move)] = edge.visits;
    if (edge.visits > 0 || edge.proven) result.q[tree.action(root, edge.move)] = edge.q;
  }
  return result;
}

std::vector<Line> best_lines(const Search& search, size_t count) {
  const Tree& tree = search.tree();
  if (search.root() == kNone || tree[search.root()].num_edges == 0) return {};
  const Node& root = tree[search.root()];
  std::vector<double> policy(root.num_moves);
  const int best = summarise_root(search, policy).best;

  std::vector<Edge> edges(tree.edges(root).begin(), tree.edges(root).end());
  std::erase_if(edges, [](const Edge& edge) { return edge.visits == 0 && !edge.proven; });
  std::ranges::sort(edges, std::greater(), [&](const Edge& edge) {
    return std::tuple(edge.move == best, policy[edge.move], edge.q, -int{edge.move});
  });
  std::vector<Line> lines;
  for (const Edge& edge : std::span(edges).first(std::min(count, edges.size()))) {
    lines.push_back({principal_variation(search, edge.move), edge.visits, edge.q});
  }
  return lines;
}

}  // namespace pymcts

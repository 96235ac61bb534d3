#include "search/rules/compat/mctx.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>
#include <tuple>

#include "search/rules/gumbel.h"

namespace pymcts {
namespace {

constexpr double kTieBreak = 1e-7;

double positive(float prior) { return std::max(prior, std::numeric_limits<float>::min()); }

// A prior is 0 if its logit was far below the others, as that of a masked action is.
double logit(float prior) { return prior > 0 ? std::log(prior) : -1e9; }

uint32_t visits_of(const Edge* edge) { return edge != nullptr ? edge->visits + edge->pending : 0; }

// The first move with the highest `score(move, its edge or null)`.
template <class Scoring>
int best_move(const Tree& tree, const Node& node, Scoring score) {
  int best = 0;
  auto highest = score(0, tree.find_edge(node, 0));
  for (int move = 1; move < node.num_moves; ++move) {
    const auto value = score(move, tree.find_edge(node, move));
    if (value > highest) std::tie(best, highest) = std::tuple(move, value);
  }
  return best;
}

// The mean of the node's own evaluation and, for each visit, its moves' values under the prior.
float mixed_value(const Tree& tree, const Node& node) {
  double visits = 0, prior = 0, weighted = 0;
  for (const Edge& edge : tree.edges(node)) {
    if (edge.visits == 0) continue;
    visits += edge.visits;
    prior += positive(edge.prior);
    weighted += positive(edge.prior) * edge.q;
  }
  const double found = visits > 0 ? visits * weighted / prior : 0;
  return static_cast<float>((node.evaluation + found) / (1 + visits));
}

// Sets `policy` to the softmax of the node's logits plus `q`, for each move.
void improve(const Tree& tree, const Node& node, const std::vector<float>& q,
             std::span<double> policy) {
  for (int move = 0; move < node.num_moves; ++move) {
    policy[move] = logit(tree.prior(node, move)) + q[tree.action(node, move)];
  }
  const double top = std::ranges::max(policy);
  for (double& share : policy) share = std::exp(share - top);
  const double total = std::reduce(policy.begin(), policy.end());
  for (double& share : policy) share /= total;
}

}  // namespace

void QTransform::apply(const Context& context, const Node& node, std::vector<float>& out) const {
  const Tree& tree = context.tree;
  Extent seen;
  uint32_t most_visits = 0;
  int visited = 0;
  for (const Edge& edge : tree.edges(node)) {
    if (edge.visits == 0) continue;
    seen.include(static_cast<float>(edge.q));
    most_visits = std::max(most_visits, edge.visits);
    ++visited;
  }

  // The result is (q - low) * factor / width, where an unvisited action's q is `fill`.
  float fill = min_value, low = min_value, width = max_value - min_value, factor = 1;
  const auto span_what_is_seen = [&] {
    low = static_cast<float>(seen.low);
    width = std::max(static_cast<float>(seen.high) - low, epsilon);
  };
  if (kind == Kind::kParentAndSiblings) {
    seen.include(static_cast<float>(node.value()));
    span_what_is_seen();
    fill = low;
  } else if (kind == Kind::kCompletedByMixValue) {
    fill = use_mixed_value ? mixed_value(tree, node) : node.evaluation;
    if (visited < context.spec.num_actions) seen.include(fill);
    std::tie(low, width) = std::tuple(0.F, 1.F);
    if (rescale_values) span_what_is_seen();
    factor = (maxvisit_init + static_cast<float>(most_visits)) * value_scale;
  }
  out.assign(context.spec.num_actions, (fill - low) / width * factor);
  for (const Edge& edge : tree.edges(node)) {
    if (edge.visits == 0) continue;
    out[tree.action(node, edge.move)] = (static_cast<float>(edge.q) - low) / width * factor;
  }
}

int MctxPuct::select(Context& context, Index index) {
  Tree& tree = context.tree;
  Node& node = tree[index];
  transform.apply(context, node, q_);
  const auto visits = static_cast<float>(node.visits + node.pending);
  const auto base = static_cast<float>(pb_c_base);
  const double weight = std::sqrt(visits) * (pb_c_init + std::log((visits + base + 1) / base));
  scores_.resize(node.num_moves);
  for (int move = 0; move < node.num_moves; ++move) {
    scores_[move] = q_[tree.action(node, move)] + weight * tree.prior(node, move);
  }
  for (const Edge& edge : tree.edges(node)) {
    double value = q_[tree.action(node, edge.move)];
    if (edge.pending > 0) value *= edge.visits / (1. * visits_of(&edge));
    scores_[edge.move] = value + weight * tree.prior(node, edge.move) / (1 + visits_of(&edge));
  }
  for (double& score : scores_) score += kTieBreak * context.random.uniform();
  return tree.edge_index_of(node,
                            static_cast<int>(std::ranges::max_element(scores_) - scores_.begin()));
}

void MctxGumbel::begin(Context& context, uint32_t simulations, bool /*noisy*/) {
  const Node& root = context.tree[context.root];
  simulations_ = simulations;
  logits_.resize(root.num_moves);
  for (int move = 0; move < root.num_moves; ++move) {
    const float noise = gumbel.empty() ? 0 : gumbel.at(context.tree.action(root, move));
    logits_[move] = logit(context.tree.prior(root, move)) + noise;
  }
}

int MctxGumbel::select(Context& context, Index index) {
  Tree& tree = context.tree;
  Node& node = tree[index];
  const uint32_t visits = node.visits + node.pending;  // one more than its moves have
  if (index != context.root && visits == 1) return tree.edge_index_of(node, node.next_move);
  transform.apply(context, node, q_);
  if (index == context.root) {
    const int moves = std::min<int>(considered, node.num_moves);
    const uint32_t due = scheduled_visits(visits - 1, simulations_, moves);
    return tree.edge_index_of(node, best_with_visits(context, q_, due));
  }
  weights_.resize(node.num_moves);
  improve(tree, node, q_, weights_);
  const auto shortfall = [&](int move, const Edge* edge) {
    return weights_[move] - visits_of(edge) / (1. * visits);
  };
  return tree.edge_index_of(node, best_move(tree, node, shortfall));
}

// The best root move with that many visits. If collisions have left none, the nearest will do.
int MctxGumbel::best_with_visits(const Context& context, const std::vector<float>& q,
                                 uint32_t visits) const {
  const Node& root = context.tree[context.root];
  return best_move(context.tree, root, [&](int move, const Edge* edge) {
    const int64_t gap = std::abs(int64_t{visits_of(edge)} - visits);
    return std::tuple(-gap, logits_[move] + q[context.tree.action(root, move)]);
  });
}

void MctxGumbel::summarise_root(const Context& context, RootSummary& summary) const {
  const Node& root = context.tree[context.root];
  std::vector<float> q;
  transform.apply(context, root, q);
  const auto most_visits = static_cast<uint32_t>(std::ranges::max(summary.policy));
  summary.best = best_with_visits(context, q, most_visits);
  improve(context.tree, root, q, summary.policy);
}

}  // namespace pymcts

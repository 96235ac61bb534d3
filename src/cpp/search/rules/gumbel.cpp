#include "search/rules/gumbel.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>
#include <tuple>

#include "search/noise.h"
#include "search/rules/puct.h"

namespace pymcts {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

// Keeps logarithms and ratios of priors finite.
double positive(float prior) { return std::max<double>(prior, 1e-30); }

int64_t visits_since(std::span<const int64_t> before, const Edge* edge) {
  return edge != nullptr ? edge->visits + edge->pending - before[edge->move] : 0;
}

// What Q is multiplied by where it is not rescaled. The width of the returns seen would stretch
// noise where moves differ little, so unbounded returns are counted in typical rewards. Until the
// search has met a reward, the largest return stands in for one.
double unit_without_rescaling(const Context& context, const Node& node) {
  if (context.bounded || !context.spec.step_rewards) return context.scale_at(node).factor;
  const Extent& returns = context.extents[node.player];
  double size = context.rewards.mean();
  if (size == 0 && !returns.empty()) size = std::max(-returns.low, returns.high);
  return size > 0 ? 1 / size : 0;
}

// Where positions recur, a few nodes get most of the visits, and their improved policy turns
// greedy. A move whose first outcome was unlucky would never be tried again, and no cycle would be
// left. PUCT goes on exploring, and is the paper's other choice below the root.
[[gnu::noinline]] int select_by_puct(Context& context, Index index) {
  const Node& node = context.tree[index];
  std::ranges::transform(
      context.tree.edges(node), context.tree.scores(node).begin(),
      [&](const Edge& edge) { return Puct::score(context, edge, context.scale); });
  return Puct{}.select(context, index);
}

}  // namespace

// The paper's sigma(completed Q) at one node, less its maximum so that its exponential is safe.
// Moves proven lost are left out: they would stretch the range and blur all the others.
class Gumbel::Sigma {
 public:
  Sigma(const Gumbel& rule, const Context& context, const Node& node) {
    double visits = 0, most = 0, prior = 0, weighted = 0, low = kInfinity;
    bool unvisited = node.has_untried();
    for (const Edge& edge : context.tree.edges(node)) {
      if (context.lost(edge)) continue;
      unvisited |= edge.visits == 0;
      if (edge.visits == 0) continue;
      visits += edge.visits;
      most = std::max<double>(most, edge.visits);
      prior += positive(edge.prior);
      weighted += positive(edge.prior) * edge.q;
      low = std::min(low, edge.q);
      high_ = std::max(high_, edge.q);
    }
    mixed_ = (node.evaluation + (visits > 0 ? visits * weighted / prior : 0)) / (1 + visits);
    if (unvisited || visits == 0) {
      low = std::min(low, mixed_);
      high_ = std::max(high_, mixed_);
    }
    double unit =
        rule.rescale ? context.scale_at(node).factor : unit_without_rescaling(context, node);
    if (rule.rescale) unit /= std::max(unit * (high_ - low), 1e-8);
    slope_ = (rule.c_visit + most) * rule.c_scale * unit;
  }

  double completed_q(const Edge* edge) const {
    return edge != nullptr && edge->visits > 0 ? edge->q : mixed_;
  }
  // Null stands for any untried move.
  double operator()(const Edge* edge) const { return slope_ * (completed_q(edge) - high_); }

 private:
  double mixed_;
  double high_ = -kInfinity;
  double slope_;
};

void Gumbel::begin(Context& context, uint32_t simulations, bool noisy) {
  const Node& root = context.tree[context.root];
  is_endless_ = simulations == kEndless;
  // The shortest pass that has a visit for each move in every phase.
  const auto moves = static_cast<uint32_t>(std::min<int>(considered, root.num_moves));
  simulations_ =
      is_endless_ ? moves * std::max<uint32_t>(std::bit_width(moves - 1), 1) : simulations;
  logits_.resize(root.num_moves);
  for (int move = 0; move < root.num_moves; ++move) {
    logits_[move] = std::log(positive(context.tree.prior(root, move))) +
                    (noisy ? draw_gumbel(context.random) : 0);
  }
  begin_pass(context);
  inherited_ = before_pass_;
}

void Gumbel::begin_pass(const Context& context) {
  const Node& root = context.tree[context.root];
  before_pass_.assign(root.num_moves, 0);
  for (const Edge& edge : context.tree.edges(root)) {
    before_pass_[edge.move] = edge.visits + edge.pending;
  }
}

int Gumbel::select(Context& context, Index index) {
  Node& node = context.tree[index];
  if (index == context.root) return select_at_root(context, node);
  return context.recurs ? select_by_puct(context, index) : select_below_root(context, node);
}

uint32_t scheduled_visits(uint32_t simulation, uint32_t budget, int moves) {
  auto survivors = static_cast<uint32_t>(moves);
  const auto phases = static_cast<uint32_t>(std::bit_width(survivors - 1));
  uint32_t visits = 0;
  for (; survivors > 2; survivors = std::max(2U, survivors / 2)) {
    const uint32_t rounds = std::max(1U, budget / (phases * survivors));
    if (simulation < rounds * survivors) break;
    simulation -= rounds * survivors;
    visits += rounds;
  }
  return visits + simulation / survivors;
}

int Gumbel::select_at_root(Context& context, Node& root) {
  const std::span<const Edge> edges = context.tree.edges(root);
  int64_t simulation = 0;
  for (const Edge& edge : edges) simulation += visits_since(before_pass_, &edge);
  if (is_endless_ && simulation >= simulations_) {
    begin_pass(context);
    simulation = 0;
  }
  // A pass may have begun while descents that had collided were still marked.
  const int64_t target = scheduled_visits(std::max<int64_t>(simulation, 0), simulations_,
                                          std::min<int>(considered, root.num_moves));
  const Sigma sigma(*this, context, root);

  // The best move on schedule. Proofs can leave none, so the nearest to schedule comes next.
  std::tuple best(std::numeric_limits<int64_t>::min(), -kInfinity);
  int chosen = 0;
  const auto offer = [&](int move, const Edge* edge) {
    const int64_t visits = visits_since(before_pass_, edge);
    const std::tuple rank(-std::abs(visits - target), logits_[move] + sigma(edge));
    if (rank > best) std::tie(best, chosen) = std::tuple(rank, move);
  };
  for (const Edge& edge : edges) {
    if (!edge.proven) offer(edge.move, &edge);
  }
  if (std::get<0>(best) < 0 || target == 0) {
    for (int move = 0; move < root.num_moves; ++move) {
      if (!context.tree.tried(root, move)) offer(move, nullptr);
    }
  }
  return context.tree.edge_index_of(root, chosen);
}

int Gumbel::select_below_root(Context& context, Node& node) {
  if (node.num_edges == 0) return context.tree.try_move(node, node.next_move);
  const std::span<const Edge> edges = context.tree.edges(node);
  const Sigma sigma(*this, context, node);

  const double boost = node.has_untried() ? std::exp(sigma(nullptr)) : 0;
  double total = boost * std::max<double>(1 - node.tried_prior, positive(node.next_prior));
  total = std::max(total, std::numeric_limits<double>::min());
  double visits = 1;
  weights_.clear();
  for (const Edge& edge : edges) {
    total += weights_.emplace_back(edge.proven ? 0 : positive(edge.prior) * std::exp(sigma(&edge)));
    visits += edge.proven ? 0 : edge.visits + edge.pending;
  }

  int chosen = -1;
  double best = node.has_untried() ? positive(node.next_prior) * boost / total : -kInfinity;
  for (int edge_index = 0; edge_index < node.num_edges; ++edge_index) {
    const Edge& edge = edges[edge_index];
    const double shortfall = weights_[edge_index] / total - (edge.visits + edge.pending) / visits;
    if (!edge.proven && shortfall > best)
      std::tie(best, chosen) = std::tuple(shortfall, edge_index);
  }
  return chosen >= 0 ? chosen : context.tree.try_move(node, node.next_move);
}

// The best of the moves that survived halving, which are those with the most visits. An endless
// search may stop anywhere in a pass, so there half as many will do.
int Gumbel::best_move(const Context& context, const Sigma& sigma) const {
  const Node& root = context.tree[context.root];
  int64_t most = 0;
  for (const Edge& edge : context.tree.edges(root)) {
    if (!context.lost(edge)) most = std::max(most, visits_since(inherited_, &edge));
  }
  const int64_t enough = is_endless_ ? (most + 1) / 2 : most;
  int best = -1;
  double best_score = -kInfinity;
  for (int move = 0; move < root.num_moves; ++move) {
    const Edge* edge = context.tree.find_edge(root, move);
    if ((edge != nullptr && context.lost(*edge)) || visits_since(inherited_, edge) < enough)
      continue;
    const double score = logits_[move] + sigma(edge);
    if (score > best_score) std::tie(best, best_score) = std::tuple(move, score);
  }
  return best;
}

void Gumbel::summarise_root(const Context& context, RootSummary& summary) const {
  const Node& root = context.tree[context.root];
  const Sigma sigma(*this, context, root);
  summary.best = best_move(context, sigma);
  double total = 0, value = 0;
  for (int move = 0; move < root.num_moves; ++move) {
    const Edge* edge = context.tree.find_edge(root, move);
    summary.policy[move] = 0;
    if (edge != nullptr && context.lost(*edge)) continue;
    const double weight = positive(context.tree.prior(root, move)) * std::exp(sigma(edge));
    summary.policy[move] = weight;
    total += weight;
    value += weight * sigma.completed_q(edge);
  }
  // The mean over visits would count the poor moves that halving has to sample.
  if (total > 0) summary.value = value / total;
}

}  // namespace pymcts

#include "search/rules/gumbel.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <limits>
#include <tuple>

#include "search/rules/puct.h"

namespace pymcts {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

// Keeps logarithms and ratios of priors finite.
double positive(float prior) { return std::max<double>(prior, 1e-30); }

int64_t visits_since(std::span<const int64_t> before, std::span<const Edge> edges, size_t index) {
  return edges[index].visits + edges[index].pending - (index < before.size() ? before[index] : 0);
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
  [[gnu::always_inline]] Sigma(const Gumbel& rule, const Context& context, const Node& node) {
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
    mixed_ = node.evaluation;
    if (visits > 0) mixed_ = (mixed_ * prior + visits * weighted) / (prior * (1 + visits));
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
  odds_.resize(root.num_moves);
  for (int move = 0; move < root.num_moves; ++move) {
    // Gumbel noise is minus the logarithm of an exponential draw.
    const double draw = noisy ? -std::log(context.random.uniform()) : 1;
    odds_[move] = static_cast<float>(positive(context.tree.prior(root, move)) / draw);
  }
  logits_.clear();
  begin_pass(context);
  inherited_ = before_pass_;
}

void Gumbel::begin_pass(const Context& context) {
  before_pass_.clear();
  for (const Edge& edge : context.tree.edges(context.tree[context.root])) {
    before_pass_.push_back(edge.visits + edge.pending);
  }
}

void Gumbel::note_new_edges(std::span<const Edge> edges) {
  for (const Edge& edge : edges.subspan(logits_.size())) {
    logits_.push_back(std::log(double{odds_[edge.move]}));
    odds_[edge.move] = -odds_[edge.move];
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
  note_new_edges(edges);
  int64_t simulation = 0;
  for (size_t i = 0; i < edges.size(); ++i) simulation += visits_since(before_pass_, edges, i);
  if (is_endless_ && simulation >= simulations_) {
    begin_pass(context);
    simulation = 0;
  }
  // A pass may have begun while descents that had collided were still marked.
  const int64_t target = scheduled_visits(std::max<int64_t>(simulation, 0), simulations_,
                                          std::min<int>(considered, root.num_moves));

  // The best move on schedule. Proofs can leave none, so the nearest to schedule comes next.
  constexpr int64_t kClosed = std::numeric_limits<int64_t>::max();
  const auto distance = [&](size_t i) {
    return edges[i].proven ? kClosed : std::abs(visits_since(before_pass_, edges, i) - target);
  };
  int64_t nearest = root.has_untried() ? target : kClosed;
  int candidates = 0, chosen = -1;  // among the edges
  for (size_t i = 0; i < edges.size(); ++i) {
    const int64_t own = distance(i);
    candidates = own < nearest ? 1 : candidates + (own == nearest ? 1 : 0);
    chosen = own <= nearest ? static_cast<int>(i) : chosen;
    nearest = std::min(nearest, own);
  }
  if (nearest == kClosed) return context.tree.edge_index_of(root, 0);
  const int untried = root.has_untried() && nearest == target ? largest_unsigned(odds_) : -1;
  if (candidates + (untried >= 0 ? 1 : 0) > 1) {
    const Sigma sigma(*this, context, root);
    double best = -kInfinity;
    for (size_t i = 0; i < edges.size(); ++i) {
      const double score = distance(i) == nearest ? logits_[i] + sigma(&edges[i]) : -kInfinity;
      chosen = score > best ? static_cast<int>(i) : chosen;
      best = std::max(best, score);
    }
    if (untried >= 0 && std::log(double{odds_[untried]}) + sigma(nullptr) > best) chosen = -1;
  }
  return chosen >= 0 ? chosen : context.tree.try_move(root, untried);
}

int Gumbel::select_below_root(Context& context, Node& node) const {
  if (node.num_edges == 0) return context.tree.try_move(node, node.next_move);
  const std::span<const Edge> edges = context.tree.edges(node);
  const Sigma sigma(*this, context, node);

  // The weights of the improved policy. Few nodes have more edges than fit on the stack.
  std::array<double, 32> few;  // NOLINT(*-member-init): each is written before it is read
  std::vector<double> many(edges.size() > few.size() ? edges.size() : 0);
  double* const weights = many.empty() ? few.data() : many.data();
  const double boost = node.has_untried() ? std::exp(sigma(nullptr)) : 0;
  double total = boost * std::max<double>(1 - node.tried_prior, positive(node.next_prior));
  total = std::max(total, std::numeric_limits<double>::min());
  double visits = 1;
  for (size_t i = 0; i < edges.size(); ++i) {
    const Edge& edge = edges[i];
    total += weights[i] = edge.proven ? 0 : positive(edge.prior) * std::exp(sigma(&edge));
    visits += edge.proven ? 0 : edge.visits + edge.pending;
  }

  int chosen = -1;
  // By how much a move's share of the visits falls short of its weight's, times both totals.
  double best = node.has_untried() ? positive(node.next_prior) * boost * visits : -kInfinity;
  for (size_t i = 0; i < edges.size(); ++i) {
    const Edge& edge = edges[i];
    const double shortfall =
        edge.proven ? -kInfinity : weights[i] * visits - (edge.visits + edge.pending) * total;
    chosen = shortfall > best ? static_cast<int>(i) : chosen;
    best = std::max(best, shortfall);
  }
  return chosen >= 0 ? chosen : context.tree.try_move(node, node.next_move);
}

// The best of the moves that survived halving, which are those with the most visits. An endless
// search may stop anywhere in a pass, so there half as many will do.
int Gumbel::best_move(const Context& context, const Sigma& sigma) const {
  const Node& root = context.tree[context.root];
  const std::span<const Edge> edges = context.tree.edges(root);
  int64_t most = 0;
  for (size_t i = 0; i < edges.size(); ++i) {
    if (!context.lost(edges[i])) most = std::max(most, visits_since(inherited_, edges, i));
  }
  const int64_t enough = is_endless_ ? (most + 1) / 2 : most;
  // The score, and minus the move, so that the first of equals wins.
  std::tuple best(-kInfinity, 1);
  const auto offer = [&](int move, const Edge* edge) {
    best = std::max(best, {std::log(double{std::abs(odds_[move])}) + sigma(edge), -move});
  };
  for (size_t i = 0; i < edges.size(); ++i) {
    const bool survives = !context.lost(edges[i]) && visits_since(inherited_, edges, i) >= enough;
    if (survives) offer(edges[i].move, &edges[i]);
  }
  for (int move = 0; enough == 0 && move < root.num_moves; ++move) {
    if (!context.tree.tried(root, move)) offer(move, nullptr);
  }
  return -std::get<1>(best);
}

void Gumbel::summarise_root(const Context& context, RootSummary& summary) const {
  const Node& root = context.tree[context.root];
  const Sigma sigma(*this, context, root);
  summary.best = best_move(context, sigma);
  double total = 0, value = 0;
  const auto weigh = [&](int move, double boost, const Edge* edge) {
    total += summary.policy[move] = positive(context.tree.prior(root, move)) * boost;
    value += summary.policy[move] * sigma.completed_q(edge);
  };
  const double untried_boost = std::exp(sigma(nullptr));
  for (int move = 0; move < root.num_moves; ++move) {
    if (!context.tree.tried(root, move)) weigh(move, untried_boost, nullptr);
  }
  for (const Edge& edge : context.tree.edges(root)) {
    weigh(edge.move, context.lost(edge) ? 0 : std::exp(sigma(&edge)), &edge);
  }
  // The mean over visits would count the poor moves that halving has to sample.
  if (total > 0) summary.value = value / total;
}

}  // namespace pymcts

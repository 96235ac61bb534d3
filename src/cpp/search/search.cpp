// The life of a search: its root and its limits. One simulation is in simulation.cpp.
#include "search/search.h"

#include <algorithm>
#include <stdexcept>
#include <utility>

#include "search/solver.h"

namespace pymcts {
namespace {

// With no fixed number of leaves, one may be pending for every so many visits of the root. More
// would fill batches sooner, but blur a small tree.
constexpr uint32_t kVisitsPerLeaf = 8;

// What a hash table takes for an entry and its bucket.
constexpr size_t kBytesPerPosition = 40;

// The look for an overlooked win ends when a search has taken this many times its time limit.
constexpr double kMostOvertime = 1.1;

Context make_context(Tree& tree, Random& random, const Spec& spec) {
  const auto [low, high] = spec.value_range.value_or(Range{});
  return {.spec = spec,
          .tree = tree,
          .random = random,
          .bounded = spec.value_range.has_value(),
          .scale = Scale::between(low, high),
          .worst = low};
}

}  // namespace

Search::Search(std::shared_ptr<const Game> game, const Settings& settings, Random random)
    : game_(std::move(game)),
      random_(random),
      tree_(*game_),
      context_(make_context(tree_, random_, game_->spec)),
      root_state_(*game_),
      endings_(game_->spec),
      scratch_(*game_) {
  configure(settings);
}

void Search::configure(const Settings& settings) {
  settings_ = settings;
  traits_ = std::visit([]<class R>(const R& /*rule*/) { return R::kTraits; }, settings_.rule);
  context_.virtual_loss = settings_.virtual_loss;
  has_searched_root_ = false;
}

void Search::set_budget(uint32_t simulations, std::optional<double> seconds) {
  settings_.simulations = simulations;
  settings_.seconds = seconds;
}

void Search::set_root(const void* state) {
  root_state_.assign(state);
  forget_root();
  forget_values();
  if (traits_.shares_positions) {
    context_.root = find(game_->key(state));
  } else {
    tree_.clear();
    positions_.clear();
  }
}

void Search::advance(int action) {
  Index child = kNone;
  const bool is_drawn = root() != kNone && tree_[root()].draws;
  if (is_drawn) {
    child = find_drawn_root(action);
  } else if (root() != kNone && !game_->traits.is_learned) {  // Imagined states are not kept.
    const int move = tree_.find_move(tree_[root()], action);
    const Edge* edge = move < 0 ? nullptr : tree_.find_edge(tree_[root()], move);
    if (edge != nullptr) child = edge->child;
  }
  // A shared node may hold another state with the same key.
  if (child == kNone || is_drawn || settings_.transpositions) {
    game_->next_state(root_state(), action, scratch_.state.get());
  } else {
    scratch_.state.assign(tree_.state(child));
  }
  if (child == kNone && settings_.transpositions) child = find_new_root();
  // A node that was settled on arrival has no moves to choose from.
  if (child == kNone || traits_.shares_positions ||
      (tree_[child].settled && tree_[child].num_edges == 0)) {
    return set_root(scratch_.state.get());
  }
  const std::vector<Index> new_index = tree_.keep_reachable(child);
  for (auto& [key, index] : positions_) index = new_index[index];
  std::erase_if(positions_, [](const auto& entry) { return entry.second == kNone; });
  if (!context_.bounded) move_extents_to(tree_[0]);
  root_state_.swap(scratch_.state);
  forget_root();
  context_.root = 0;
}

// The extents hold returns from the old root. This takes the step into the new one out of them.
void Search::move_extents_to(const Node& new_root) {
  const double discount = tree_.discount(new_root);
  for (int seat = 0; seat < game_->spec.num_players; ++seat) {
    const double reward = game_->spec.step_rewards ? tree_.payoff(new_root)[seat] : 0;
    const Extent old = std::exchange(context_.extents[seat], {});
    if (old.empty() || discount == 0) continue;
    for (const double end : {old.low, old.high}) {
      context_.extents[seat].include((end - reward) / discount);
    }
  }
}

void Search::refresh_root(std::span<const double> priors, double value) {
  if (root() == kNone || tree_[root()].moves == kNone) {
    throw std::logic_error("the root has not been expanded");
  }
  Node& node = tree_[root()];
  std::vector<double> exact(node.num_moves);
  for (int move = 0; move < node.num_moves; ++move) {
    exact[move] = std::abs(priors[tree_.action(node, move)]);
  }
  tree_.set_priors(node, std::vector<float>(exact.begin(), exact.end()));
  tree_.set_exact_priors(node, exact);
  clean_priors_.clear();
  node.value_sum += value;
  ++node.visits;
  rescore_all(node);
}

void Search::discard_tree() {
  forget_root();
  forget_values();
  tree_.discard();
  positions_ = {};
}

void Search::forget_root() {
  context_.root = kNone;
  has_searched_root_ = false;
  clean_priors_.clear();
  worlds_.clear();
  paused_.clear();
}

void Search::forget_values() {
  if (!context_.bounded) context_.extents = {};
  context_.rewards = {};
  context_.recurs = false;
  awaiting_endings_.reset();
}

void Search::begin() {
  stats = {};
  root_returns_ = {};
  cut_short_.reset();
  paused_.clear();
  start_ = Clock::now();
  if (root() == kNone) return;
  if (tree_[root()].visits > kMaxVisits - settings_.simulations) {
    throw std::invalid_argument("this tree cannot count so many more visits; start a fresh one");
  }
  prepare_root();
}

void Search::prepare_root() {
  if (tree_[root()].moves == kNone || tree_[root()].sampled) {
    expand_uniformly(root(), game_->traits.hides ? root_state() : tree_.state(root()));
  }
  const bool noisy = settings_.noise.has_value();
  std::visit(
      [&]<class R>(R& rule) {
        if (R::kTraits.dirichlet_noise && noisy && settings_.simulations > 0) {
          add_root_noise(*settings_.noise);
        }
        rule.begin(context_, settings_.simulations, noisy);
      },
      settings_.rule);
  has_searched_root_ = true;
  root_win_ =
      settings_.solver ? tree_.find_move(tree_[root()], game_->winning_action(root_state())) : -1;
}

void Search::prove_overlooked_win() {
  const bool may_have_one = settings_.solver && settings_.simulations > 0 &&
                            !game_->traits.looks_ahead && !traits_.ends_at_first_proof;
  if (!may_have_one || root_is_decided() || cut_short_ == Stop::kAsked) return;
  Leaf& leaf = scratch_;
  for (int move = 0; move < tree_[root()].num_moves; ++move) {
    const Node& before = tree_[root()];
    const Edge* tried = tree_.find_edge(before, move);
    if (tried != nullptr && tried->child != kNone) continue;
    if (settings_.seconds && seconds() > kMostOvertime * *settings_.seconds) return;
    game_->next_state(root_state(), tree_.action(before, move), leaf.state.get());
    leaf.player = game_->arrive(leaf.state.get(), leaf.payoff.data());
    const float reward = leaf.payoff[before.player];
    if (leaf.player != kTerminal || reward < game_->spec.value_range.value_or(Range{}).high)
      continue;

    leaf.kind = Leaf::Kind::kOver;
    leaf.num_moves = 0;
    const Index child = add_node(leaf);
    Node& node = tree_[root()];
    const int edge_index = tree_.edge_index_of(node, move);
    Edge& edge = tree_.edges(node)[edge_index];
    edge.child = child;
    edge.q = reward;
    edge.proven = true;
    prove(tree_, game_->spec, node);
    return rescore_all(node);
  }
}

void Search::add_root_noise(const Dirichlet& noise) {
  Node& node = tree_[root()];
  for (auto move = static_cast<int>(clean_priors_.size()); move < node.num_moves; ++move) {
    clean_priors_.push_back(tree_.prior(node, move));
  }
  std::vector<double> priors = clean_priors_;
  noise.mix_into(priors, context_.bounded ? context_.scale(node.evaluation) : 0, random_);
  tree_.set_priors(node, std::vector<float>(priors.begin(), priors.end()));
  rescore_all(node);
}

// A proven root ends the search, unless an untried move might still win at once.
bool Search::root_is_decided() const {
  const Node& node = tree_[root()];
  return node.settled && (traits_.ends_at_first_proof || node.proof_depth == 1 ||
                          !node.has_untried() || (game_->traits.looks_ahead && root_win_ < 0));
}

int Search::room() const {
  if (root() == kNone) return pending_ == 0 ? 1 : 0;
  if (cut_short_ || root_is_decided() || bytes() >= settings_.memory_bytes) return 0;
  const int64_t grown = std::clamp<uint32_t>(tree_[root()].visits / kVisitsPerLeaf, 1, kMaxLeaves);
  const int64_t leaves = settings_.leaves ? *settings_.leaves : grown;
  const auto left = static_cast<int64_t>(settings_.simulations - stats.simulations);
  return static_cast<int>(std::min(leaves, left)) - pending_;
}

void Search::prefetch_members() const {
  prefetch_lines<3>(this);
  prefetch_lines<(sizeof(Settings) + sizeof(Tree)) / kCacheLine + 2>(&settings_);
}

void Search::prefetch_for(const Leaf& leaf) const {
  prefetch<2>(leaf.path.data(), leaf.path.size());
  prefetch_lines<1>(leaf.state.get());
  if (game_->traits.state_size > 2 * kCacheLine) prefetch_lines<8>(leaf.state.get());
  const auto* gumbel = std::get_if<Gumbel>(&settings_.rule);
  if (gumbel != nullptr) gumbel->prefetch_arrays();
  tree_.prefetch_visit(gumbel == nullptr);
}

std::optional<Stop> Search::stop_reason() const {
  if (!done()) return std::nullopt;
  if (cut_short_ == Stop::kAsked) return Stop::kAsked;
  if (stats.simulations == settings_.simulations) return Stop::kSimulations;
  if (root_is_decided()) return Stop::kProof;
  return cut_short_.value_or(Stop::kMemory);
}

double Search::seconds() const {
  return std::chrono::duration<double>(Clock::now() - start_).count();
}

size_t Search::bytes() const {
  const bool shares = settings_.transpositions || traits_.shares_positions || game_->traits.hides;
  return tree_.bytes() + (shares ? kBytesPerPosition * positions_.size() : 0);
}

Index Search::find(uint64_t key) const {
  const auto found = positions_.find(key);
  return found == positions_.end() ? kNone : found->second;
}

std::vector<int> Search::actions_to(const Leaf& leaf) const {
  std::vector<int> actions;
  actions.reserve(leaf.path.size());
  for (const Step step : leaf.path) actions.push_back(action_of(step));
  return actions;
}

// An error may strike in mid-descent, so this trusts no path, and sweeps the whole tree.
void Search::cancel() {
  for (Index index = 0; index < tree_.size(); ++index) {
    Node& node = tree_[index];
    if (std::exchange(node.pending, 0) == 0) continue;
    for (Edge& edge : tree_.edges(node)) edge.pending = 0;
    rescore_all(node);
  }
  collided_.clear();
  pending_ = 0;
}

void Search::rescore_all(const Node& node) {
  std::visit(
      [&]<class R>(const R& /*rule*/) {
        if constexpr (requires { &R::score; }) {
          std::ranges::transform(
              tree_.edges(node), tree_.scores(node).begin(),
              [&](const Edge& edge) { return R::score(context_, edge, context_.scale); });
        }
      },
      settings_.rule);
}

}  // namespace pymcts

#include "search/adaptation.h"

#include <algorithm>
#include <array>
#include <utility>

#include "search/kernels.h"
#include "search/noise.h"

namespace pymcts {
namespace {

// Each feature has a row of weights, with one for each action. Rows overlap once there are more
// than fit in these many places.
constexpr uint32_t kPlacesPerAction = 512, kFewestPlaces = 1 << 13, kMostPlaces = 1 << 20;

// The size of a step, for each of the features. Larger ones settle too soon.
constexpr std::array kRates{0.25F, 0.15F, 0.2F};

}  // namespace

AdaptiveRollouts::AdaptiveRollouts(std::shared_ptr<const Game> game, const void* root,
                                   const std::vector<uint32_t>& rounds, Random random, size_t kept)
    : solutions(kept),
      game_(std::move(game)),
      random_(random),
      root_(*game_),
      state_(*game_),
      next_state_(*game_),
      places_(std::clamp(kPlacesPerAction * game_->spec.num_actions, kFewestPlaces, kMostPlaces)),
      legal_(game_->spec.num_actions),
      shares_(padded(legal_.size())) {
  root_.assign(root);
  for (const uint32_t count : rounds) {
    levels_.push_back({count, 0, std::vector<float>(places_ + legal_.size()), {}});
  }
}

void AdaptiveRollouts::step() {
  roll_out(levels_.front().weights);
  ++played;
  // The rollout is offered to the lowest level. A level that has had all its rounds offers its best
  // to the next one up. The first level that goes on adapts, and those below it start from there.
  auto level = levels_.begin();
  for (Sequence* found = &latest_; level != levels_.end(); found = &level++->best) {
    if (found->total >= level->best.total) std::swap(level->best, *found);
    found->clear();
    if (++level->done < level->rounds) break;
    level->done = 0;
  }
  if (level == levels_.end()) {
    std::ranges::fill((--level)->weights, 0);
    level->best.clear();
  } else {
    adapt(*level);
  }
  for (auto below = levels_.begin(); below != level; ++below) below->weights = level->weights;
}

// An action has a weight of its own, one at this ply, and one after the action before it. They can
// learn an order of priority, a fixed plan, and a route.
AdaptiveRollouts::Features AdaptiveRollouts::features_of(const Sequence& sequence,
                                                         size_t ply) const {
  const uint32_t actions = game_->spec.num_actions;
  const uint64_t previous = ply == 0 ? 0 : sequence.actions[ply - 1] + 1;
  const auto place = [&](uint64_t row) { return static_cast<uint32_t>(row * actions % places_); };
  return {0, place(1 + 2 * ply), place(2 + 2 * previous)};
}

float* AdaptiveRollouts::policy(const std::vector<float>& weights, const Features& features,
                                std::span<const Action> options) {
  std::fill_n(&shares_[padded(options.size()) - kLanes], kLanes,
              -std::numeric_limits<float>::infinity());
  std::ranges::transform(options, shares_.begin(), [&](Action action) {
    return weights[features[0] + action] + weights[features[1] + action] +
           weights[features[2] + action];
  });
  softmax(shares_.data(), options.size());
  return shares_.data();
}

void AdaptiveRollouts::roll_out(const std::vector<float>& weights) {
  Sequence& sequence = latest_;
  sequence.clear();
  state_.assign(root_.get());
  double total = 0, discount = 1;
  for (size_t ply = 0; ply < kMaxRolloutPlies; ++ply, discount *= game_->spec.discount) {
    const int count = game_->legal_actions(state_.get(), legal_.data());
    const std::span options = std::span(legal_).first(count);
    const float* shares = policy(weights, features_of(sequence, ply), options);
    const int action = options[draw_index(count, 1, random_, [=](int i) { return shares[i]; })];
    sequence.actions.push_back(action);
    sequence.options.insert(sequence.options.end(), options.begin(), options.end());
    sequence.ends.push_back(sequence.options.size());

    game_->next_state(state_.get(), action, next_state_.get());
    state_.swap(next_state_);
    float reward = 0;
    const int player = game_->arrive(state_.get(), &reward);
    if (player == kChance) throw GameError(kChanceHasNoSolution);
    if (player == kTerminal || game_->spec.step_rewards) total += discount * reward;
    if (player == kTerminal) return solutions.offer(sequence.total = total, sequence.actions);
  }
  sequence.clear();  // It is no solution, and says nothing of where one lies.
}

// A step up the gradient of the best sequence's log-probability.
void AdaptiveRollouts::adapt(Level& level) {
  const Sequence& best = level.best;
  const auto for_each_ply = [&](auto visit) {
    for (size_t ply = 0, first = 0; ply < best.ends.size(); first = best.ends[ply++]) {
      visit(ply, first, std::span(best.options).subspan(first, best.ends[ply] - first));
    }
  };
  // An action that is played n times gets n steps on the weights that all plies share.
  const float repeats =
      std::max(static_cast<float>(best.ends.size()) / static_cast<float>(legal_.size()), 1.F);
  const std::array rates{kRates[0] / repeats, kRates[1], kRates[2] / repeats};
  gradient_.resize(best.options.size());
  for_each_ply([&](size_t ply, size_t first, std::span<const Action> options) {
    const float* shares = policy(level.weights, features_of(best, ply), options);
    for (size_t i = 0; i < options.size(); ++i) {
      gradient_[first + i] = (options[i] == best.actions[ply] ? 1.F : 0.F) - shares[i];
    }
  });
  for_each_ply([&](size_t ply, size_t first, std::span<const Action> options) {
    const Features features = features_of(best, ply);
    for (size_t kind = 0; kind < features.size(); ++kind) {
      float* weights = &level.weights[features[kind]];
      for (size_t i = 0; i < options.size(); ++i)
        weights[options[i]] += rates[kind] * gradient_[first + i];
    }
  });
}

}  // namespace pymcts

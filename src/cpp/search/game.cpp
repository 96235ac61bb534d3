#include "search/game.h"

#include <algorithm>
#include <cmath>
#include <sstream>
#include <string>
#include <utility>

#include "pymcts/rollout.h"
#include "search/noise.h"

namespace pymcts {
namespace {

constexpr size_t kMaxObservationSize = 1 << 22;
constexpr size_t kMaxStateSize = 1 << 16;

template <class... Parts>
[[noreturn]] void fault(const Parts&... parts) {
  std::ostringstream message;
  (message << ... << parts);
  throw GameError(message.str());
}

size_t checked_observation_size(const std::vector<int>& shape) {
  size_t size = 1;
  for (const int extent : shape) {
    if (extent < 0) fault("observation_shape has the negative extent ", extent);
    size *= static_cast<size_t>(extent);
    if (size > kMaxObservationSize) {
      fault("observation_shape holds more than the limit of ", kMaxObservationSize, " numbers");
    }
  }
  return size;
}

void check_spec(const Spec& spec) {
  if (spec.num_players < 1 || spec.num_players > kMaxPlayers) {
    fault("num_players must be from 1 to ", kMaxPlayers, ", not ", spec.num_players);
  }
  if (spec.num_actions < 1 || spec.num_actions > kMaxActions) {
    fault("num_actions must be from 1 to ", kMaxActions, ", not ", spec.num_actions);
  }
  if (!(spec.discount > 0 && spec.discount <= 1)) {
    fault("discount must be above 0 and at most 1, not ", spec.discount);
  }
  if (!spec.value_range) return;
  const auto [low, high] = *spec.value_range;
  if (!(low < high && std::isfinite(high - low))) {
    fault("value_range must be a finite (low, high), or None, not (", low, ", ", high, ")");
  }
  if (spec.num_players == 2 && spec.zero_sum && (low >= 0 || high <= 0)) {
    fault("returns in the value_range (", low, ", ", high,
          ") cannot sum to zero: set zero_sum to false");
  }
}

bool is_permutation(std::vector<int> order, size_t size) {
  std::ranges::sort(order);
  return order.size() == size && std::ranges::adjacent_find(order) == order.end() &&
         (size == 0 || (order.front() == 0 && std::cmp_equal(order.back(), size - 1)));
}

// A game need not list the identity, but a position is one of its own forms.
std::vector<Symmetry> with_identity_first(std::vector<Symmetry> symmetries) {
  if (symmetries.empty()) return symmetries;
  Symmetry identity = symmetries.front();
  std::ranges::sort(identity.observation);
  std::ranges::sort(identity.actions);
  std::erase_if(symmetries, [&](const Symmetry& symmetry) {
    return symmetry.observation == identity.observation && symmetry.actions == identity.actions;
  });
  symmetries.insert(symmetries.begin(), std::move(identity));
  return symmetries;
}

}  // namespace

Game::Game(Spec spec, std::vector<Symmetry> symmetries, Traits traits)
    : spec(std::move(spec)),
      symmetries(with_identity_first(std::move(symmetries))),
      traits(traits),
      observation_size(checked_observation_size(this->spec.observation_shape)),
      value_size(this->spec.num_players == 2 && this->spec.zero_sum ? 1 : this->spec.num_players) {
  check_spec(this->spec);
  if (traits.state_size > kMaxStateSize) {
    fault("a State of ", traits.state_size, " bytes is over the limit of ", kMaxStateSize);
  }
  for (const Symmetry& symmetry : this->symmetries) {
    if (!is_permutation(symmetry.observation, observation_size) ||
        !is_permutation(symmetry.actions, this->spec.num_actions)) {
      fault("symmetries must each rearrange the whole observation and all the actions");
    }
  }
}

int Game::arrive(const void* state, float* rewards) const {
  const int player = raw_arrive(state, rewards);
  if (player == kTerminal || spec.step_rewards) check_rewards(rewards);
  return player;
}

int Game::legal_actions(const void* state, Action* out) const {
  const int count = raw_legal_actions(state, out);
  if (count == 0) throw GameError(kNoLegalAction);
  return count;
}

void Game::chance_outcomes(const void* state, std::vector<Action>& outcomes,
                           std::vector<float>& probabilities) const {
  struct Lists {
    std::vector<Action>& outcomes;
    std::vector<float>& probabilities;
    double total = 0;
  } lists{outcomes, probabilities};
  outcomes.clear();
  probabilities.clear();
  const OutcomeSink add = [](void* target, int outcome, double probability) {
    auto& lists = *static_cast<Lists*>(target);
    if (outcome < 0 || outcome >= kMaxActions || lists.outcomes.size() == kMaxActions) {
      fault("chance_outcomes gave ", outcome, "; outcomes are distinct, from 0 to ",
            kMaxActions - 1);
    }
    if (!(probability >= 0)) fault("chance_outcomes gave the probability ", probability);
    if (probability == 0) return;
    lists.outcomes.push_back(static_cast<Action>(outcome));
    lists.probabilities.push_back(static_cast<float>(probability));
    lists.total += probability;
  };
  raw_chance_outcomes(state, add, &lists);
  if (std::abs(lists.total - 1) > 1e-4) fault("chance_outcomes sums to ", lists.total, ", not 1");
}

int Game::random_outcome(const void* state, Random& random, std::vector<Action>& outcomes,
                         std::vector<float>& probabilities) const {
  if (traits.draws) return draw_outcome(state, random.next());
  chance_outcomes(state, outcomes, probabilities);
  return outcomes[draw_index(static_cast<int>(outcomes.size()), 1, random,
                             [&](int i) { return probabilities[i]; })];
}

bool Game::rollout(const void* state, Random& random, Action* scratch, float* returns) const {
  const bool ended = raw_rollout(state, random, scratch, returns);
  for (const float value : std::span(returns, spec.num_players)) {
    if (!std::isfinite(value)) fault("rewards gave ", value);
  }
  return ended;
}

void Game::check_rewards(const float* rewards) const {
  for (const float reward : std::span(rewards, spec.num_players)) {
    if (!std::isfinite(reward)) fault("rewards gave ", reward);
    if (!spec.value_range || spec.step_rewards) continue;
    const auto [low, high] = *spec.value_range;
    if (reward < low || reward > high) {
      fault("rewards gave ", reward, ", outside value_range (", low, ", ", high, ")");
    }
  }
}

}  // namespace pymcts

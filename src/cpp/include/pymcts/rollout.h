#pragma once

#include <algorithm>
#include <array>
#include <span>

#include "pymcts/game.h"
#include "pymcts/table.h"

namespace pymcts {

inline constexpr const char* kNoLegalAction =
    "legal_actions is empty in an unfinished state; end the game there, or add a pass action";

// Draws from the outcomes that `list(Outcomes&)` adds, without storing them.
template <class List>
int sample_outcome(Random& random, List list) {
  struct Draw {
    double left;
    int outcome = -1;
  } draw{random.uniform()};
  Outcomes outcomes(
      [](void* target, int outcome, double probability) {
        auto& draw = *static_cast<Draw*>(target);
        if (draw.left > 0 && probability > 0) draw.outcome = outcome;
        draw.left -= probability;
      },
      &draw);
  list(outcomes);
  if (draw.outcome < 0) throw GameError("chance_outcomes gave no possible outcome");
  return draw.outcome;
}

// Only a game in Python can sample its chance, or be an environment.
template <class G>
inline constexpr bool kIsPython = requires { typename G::PythonRules; };

template <class G>
int random_action(const G& game, const typename G::State& state, Random& random, Actions actions,
                  const Action* scratch) {
  if constexpr (requires(Outcomes out) { game.chance_outcomes(state, out); }) {
    if (game.player(state) == kChance) {
      if constexpr (kIsPython<G>) {
        if (game.traits().draws) return game.draw_outcome(state, random.next());
      }
      return sample_outcome(random, [&](Outcomes& out) { game.chance_outcomes(state, out); });
    }
  }
  game.legal_actions(state, actions);
  if (actions.size() == 0) throw GameError(kNoLegalAction);
  return scratch[random.below(actions.size())];
}

// Plays on at random from an unfinished state, and writes each seat's discounted return. False if
// the game had to be cut off. `scratch` has room for every action.
template <class G>
bool rollout(const G& game, const Spec& spec, typename G::State state, Random& random,
             Action* scratch, std::span<float> returns) {
  std::ranges::fill(returns, 0.F);
  if constexpr (requires { game.playout(state, random); }) {
    if (!spec.step_rewards && spec.discount == 1) {
      game.rewards(game.playout(state, random), returns);
      return true;
    }
  }
  constexpr double kNegligible = 1e-9;
  double weight = 1;
  for (int ply = 0; ply < kMaxRolloutPlies; ++ply) {
    const Actions actions(scratch, spec.num_actions);
    state = game.next_state(state, random_action(game, state, random, actions, scratch));
    const bool over = game.is_terminal(state);
    if (over || spec.step_rewards) {
      std::array<float, kMaxPlayers> rewards{};
      game.rewards(state, std::span(rewards).first(returns.size()));
      for (size_t seat = 0; seat < returns.size(); ++seat) {
        returns[seat] += static_cast<float>(weight * rewards[seat]);
      }
    }
    if constexpr (kIsPython<G>) {
      if (game.traits().is_environment && !over && game.player(state) == kChance) continue;
    }
    weight *= spec.discount;
    if (over || weight < kNegligible) return true;
  }
  return false;
}

}  // namespace pymcts

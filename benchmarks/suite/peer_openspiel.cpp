// OpenSpiel's C++ PUCT with a trivial evaluator. Its Python module exposes only rollouts.

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "open_spiel/algorithms/mcts.h"
#include "open_spiel/spiel.h"

namespace {

namespace spiel = open_spiel;

struct Trivial : spiel::algorithms::Evaluator {
  std::vector<double> Evaluate(const spiel::State& /*state*/) override {
    ++evaluations;
    return {0, 0};
  }

  spiel::ActionsAndProbs Prior(const spiel::State& state) override {
    const auto actions = state.LegalActions();
    spiel::ActionsAndProbs priors;
    priors.reserve(actions.size());
    for (const auto action : actions) {
      priors.emplace_back(action, 1.0 / static_cast<double>(actions.size()));
    }
    return priors;
  }

  std::int64_t evaluations = 0;
};

}  // namespace

// Each -1 in `moves` ends a line, whose position is searched. `done` gets simulations, evaluations.
extern "C" void search(const char* name, int simulations, const std::int64_t* moves, int count,
                       std::int64_t* done) {
  const auto game = spiel::LoadGame(name);
  const auto evaluator = std::make_shared<Trivial>();
  spiel::algorithms::MCTSBot bot(*game, evaluator, /*uct_c=*/1.5, simulations,
                                 /*max_memory_mb=*/1000, /*solve=*/false, /*seed=*/0,
                                 /*verbose=*/false, spiel::algorithms::ChildSelectionPolicy::PUCT);
  auto state = game->NewInitialState();
  for (const auto move : std::span(moves, count)) {
    if (move >= 0) {
      state->ApplyAction(move);
    } else {
      done[0] += bot.MCTSearch(*state)->explore_count;
      state = game->NewInitialState();
    }
  }
  done[1] = evaluator->evaluations;
}

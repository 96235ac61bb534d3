#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "engine/backend.h"

namespace pymcts {

// Solves positions near the end of a game, by UCT with random rollouts and the solver. Such a
// simulation costs a small part of a network's evaluation.
class Prover {
 public:
  struct Proof {
    Returns returns{};           // with perfect play
    std::vector<double> policy;  // by action: equal shares for the best moves that were proven
  };

  Prover(const std::shared_ptr<const Game>& game, uint32_t simulations, Random random);

  // Empty if the simulations run out first. A seat must be to move. `interruption` may be null.
  std::optional<Proof> prove(const void* state, Interruption* interruption);

 private:
  Search search_;
  Request request_;
};

}  // namespace pymcts

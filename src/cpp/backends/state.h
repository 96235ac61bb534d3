#pragma once

#include "engine/backend.h"

namespace pymcts {

// Hands batches to the caller, who reads the states of their leaves. Nothing is cached or merged,
// since an evaluator may read more of a state than its key or its observation covers.
class StateBackend final : public Backend {
 public:
  explicit StateBackend(const Game& game)
      : Backend({.mode = Mode::kBatchesInCaller, .values_per_row = game.value_size}) {}
};

}  // namespace pymcts

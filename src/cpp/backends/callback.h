#pragma once

#include "backends/observation.h"

namespace pymcts {

// Hands batches of observations to the caller: torch, ONNX Runtime, any function, or a Stepper.
class CallbackBackend final : public ObservationBackend {
 public:
  CallbackBackend(const Game& game, bool canonical)
      : ObservationBackend(game, canonical, Mode::kBatchesInCaller) {}
};

}  // namespace pymcts

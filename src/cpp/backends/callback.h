#pragma once

#include "backends/observation.h"

namespace pymcts {

// Hands batches of observations to the caller: torch, ONNX Runtime, any function, or a Stepper.
class CallbackBackend final : public ObservationBackend {
 public:
  CallbackBackend(const Game& game, bool canonical, bool in_bytes = false)
      : ObservationBackend(game, canonical, in_bytes ? Numbers::kBytes : Numbers::kFloats,
                           Mode::kBatchesInCaller) {}
};

}  // namespace pymcts

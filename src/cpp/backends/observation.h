#pragma once

#include "engine/backend.h"

namespace pymcts {

// The base of the backends that run a network: a request is the leaf's observation.
class ObservationBackend : public Backend {
 public:
  // A row holds floats, or else bytes, which are a quarter as much to hash and to send to a device.
  enum class Numbers : uint8_t { kFloats, kBytes };

  // With `canonical`, the network sees only the lexicographically largest symmetric form of each
  // position, so that all forms share a cache entry.
  ObservationBackend(const Game& game, bool canonical, Numbers numbers, Mode mode,
                     int rows_per_call = 1);

  void prepare(const Search& search, Request& request, std::byte* input) const override;

 private:
  void observe_bits(const Game& game, Request& request, std::byte* input) const;
  void observe(const Game& game, Request& request, float* observation) const;

  bool canonical_;
  Numbers numbers_;
};

}  // namespace pymcts

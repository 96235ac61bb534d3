#pragma once

#include "engine/backend.h"

namespace pymcts {

// The base of the backends that run a network: a request is the leaf's observation.
class ObservationBackend : public Backend {
 public:
  // With `canonical`, the network sees only the lexicographically largest symmetric form of each
  // position, so that all forms share a cache entry.
  ObservationBackend(const Game& game, bool canonical, Mode mode, int rows_per_call = 1);

  void prepare(const Search& search, Request& request, std::byte* input) const override;

 private:
  bool canonical_;
};

}  // namespace pymcts

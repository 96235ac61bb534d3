#pragma once

#include <algorithm>
#include <span>

#include "engine/backend.h"

namespace pymcts {

// Equal priors, and an even value for every unfinished position.
class UniformBackend final : public Backend {
 public:
  explicit UniformBackend(const Game& game) : Backend({}), players_(game.spec.num_players) {}

  void evaluate(const Rows& rows) const override {
    for (Request* request : rows.requests) {
      Leaf& leaf = request->leaf;
      std::fill_n(leaf.returns.begin(), players_, 0);
      leaf.unfinished = Unfinished::kEven;
      leaf.unfinished_share = 1;
    }
  }

 private:
  int players_;
};

}  // namespace pymcts

#pragma once

#include <array>
#include <cstdint>
#include <limits>
#include <memory>
#include <span>
#include <vector>

#include "search/game.h"
#include "search/solutions.h"

namespace pymcts {

// Rollouts of a game for one, whose policy learns from the best of them (NRPA; Rosin, 2011).
//
// Each *level* runs the one below it a number of times, from a copy of its own weights. After each
// run it moves those weights towards the best sequence that it has had. The lowest runs rollouts.
class AdaptiveRollouts {
 public:
  // `rounds` has that number for each level, from the lowest. When the highest level has ended, all
  // begin afresh.
  AdaptiveRollouts(std::shared_ptr<const Game> game, const void* root,
                   const std::vector<uint32_t>& rounds, Random random, size_t kept);

  // Plays one rollout, and learns from it.
  void step();
  const Game& game() const { return *game_; }

  Solutions solutions;
  uint64_t played = 0;

 private:
  struct Sequence {
    void clear() {
      total = -std::numeric_limits<double>::infinity();
      actions.clear();
      options.clear();
      ends.clear();
    }

    double total = -std::numeric_limits<double>::infinity();
    std::vector<int> actions;
    std::vector<Action> options;  // the legal actions of every ply
    std::vector<size_t> ends;     // of each ply's among those
  };
  struct Level {
    uint32_t rounds;
    uint32_t done = 0;
    std::vector<float> weights;
    Sequence best;
  };
  // Where the rows of a ply's features begin. An action's logit is the sum of its weights in those.
  using Features = std::array<uint32_t, 3>;

  Features features_of(const Sequence& sequence, size_t ply) const;
  float* policy(const std::vector<float>& weights, const Features& features,
                std::span<const Action> options);
  void roll_out(const std::vector<float>& weights);
  void adapt(Level& level);

  std::shared_ptr<const Game> game_;
  Random random_;
  StateBuffer root_;
  StateBuffer state_;
  StateBuffer next_state_;
  uint32_t places_;  // at which a feature's weights may begin
  std::vector<Level> levels_;
  Sequence latest_;
  std::vector<Action> legal_;    // scratch
  std::vector<float> shares_;    // likewise
  std::vector<float> gradient_;  // likewise
};

}  // namespace pymcts

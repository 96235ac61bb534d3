#pragma once

#include <algorithm>
#include <array>
#include <atomic>
#include <span>

#include "engine/backend.h"

namespace pymcts {

// Equal priors, and the mean return of `count` random games. The game must outlive it.
class RolloutBackend final : public Backend {
 public:
  RolloutBackend(const Game& game, int count)
      : Backend({.mode = Mode::kEachLeafOrShared}), game_(game), count_(count) {}

  void evaluate(const Rows& rows) const override {
    for (Request* request : rows.requests) play_out(request->leaf, rows.interruption);
  }

  const char* take_warning() override {
    if (!has_cut_off_.exchange(false)) return nullptr;
    return "a rollout was cut off after 10000 moves. Rollouts are very slow, and say little, where "
           "random play does not end: give the game a move limit, or search with a network or "
           "Uniform()";
  }

 private:
  // A power of two. So many rollouts of the longest games take some tens of milliseconds.
  static constexpr uint32_t kRolloutsPerCheck = 64;

  void play_out(Leaf& leaf, Interruption* interruption) const {
    const std::span returns = std::span(leaf.returns).first(game_.spec.num_players);
    std::ranges::fill(returns, 0);
    leaf.reserve_moves(game_.spec.num_actions);
    Random random(leaf.seed);
    std::array<float, kMaxPlayers> outcome{};
    int cut_off = 0;
    for (int rollout = 0; rollout < count_; ++rollout) {
      const bool is_due = (leaf.number * count_ + rollout + 1) % kRolloutsPerCheck == 0;
      if (is_due && interruption != nullptr) interruption->check();
      if (!game_.rollout(leaf.state.get(), random, leaf.actions.data(), outcome.data())) ++cut_off;
      for (size_t seat = 0; seat < returns.size(); ++seat) returns[seat] += outcome[seat];
    }
    for (double& value : returns) value /= count_;
    if (cut_off > 0) has_cut_off_ = true;
    if (game_.spec.step_rewards) return;  // a game that is cut off is judged by what it has paid
    leaf.unfinished = Unfinished::kCutOff;
    if (cut_off > 0) leaf.unfinished_share = static_cast<double>(cut_off) / count_;
  }

  const Game& game_;
  int count_;
  mutable std::atomic<bool> has_cut_off_ = false;
};

}  // namespace pymcts

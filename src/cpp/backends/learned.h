// Search over a learned model, as in MuZero (Schrittwieser et al., 2020).
#pragma once

#include <cstdint>
#include <memory>

#include "engine/backend.h"

namespace pymcts {

// What a search sees of a game that a model imagines: one seat, for whom every action is open below
// the root. The model gives each step's reward and discount, which is negative if the turn passes.
//
// A state is room for a state of the real game, and then a *handle*, by which the caller finds the
// latent state. Only the root has a real state, and its handle is 0.
class LearnedGame final : public Game {
 public:
  explicit LearnedGame(std::shared_ptr<const Game> real);

  const Game& real() const override { return *real_; }
  uint32_t handle(const void* state) const;
  void imagine(uint32_t handle, void* out) const;

  // These are for the root, where they are the real game's.
  void initial_state(void* out) const override { real_->initial_state(out); }
  void next_state(const void* state, int action, void* out) const override;
  void observe(const void* state, float* out) const override { real_->observe(state, out); }
  uint64_t key(const void* state) const override { return handle(state); }
  void retain(const void* state) const override { real_->retain(state); }
  void release(const void* state) const noexcept override { real_->release(state); }

 private:
  int raw_arrive(const void* state, float* rewards) const override;
  int raw_legal_actions(const void* state, Action* out) const override;
  void raw_chance_outcomes(const void* /*state*/, OutcomeSink /*sink*/,
                           void* /*target*/) const override {}
  bool raw_rollout(const void* /*state*/, Random& /*random*/, Action* /*scratch*/,
                   float* /*returns*/) const override {
    throw std::logic_error("a learned model has no rollouts");
  }

  std::shared_ptr<const Game> real_;
};

// Asks the caller for each step of a LearnedGame, which must outlive it.
class LearnedBackend final : public Backend {
 public:
  // A request is a row of int32. For a root, the bits of its observation follow these.
  struct Header {
    int32_t tree;    // the scheduler's slot. Each tree numbers its handles from 0.
    int32_t handle;  // where the new latent state belongs
    int32_t parent;
    int32_t action;  // -1 for a root
  };
  enum Column : uint8_t { kValue, kReward, kDiscount, kColumns };  // of the reply's values

  LearnedBackend(const Game& game, size_t max_depth);

  void prepare(const Search& search, Request& request, std::byte* input) const override;
  void read(const Reply& reply, int row, Request& request) const override;

 private:
  const LearnedGame& game_;
  size_t max_depth_;
};

}  // namespace pymcts

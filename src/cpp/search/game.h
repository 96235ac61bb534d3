#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <limits>
#include <span>
#include <vector>

#include "pymcts/game.h"
#include "pymcts/table.h"

namespace pymcts {

inline constexpr int kMaxDrawnOutcome = std::numeric_limits<int>::max();

// The one interface through which the search sees every game, native or Python. A state is
// `state_size` bytes. An `out` state must be zeroed or hold another state, which it replaces.
class Game {
 public:
  struct Traits {
    size_t state_size = 0;
    bool native = true;        // else states are counted references, and one thread makes all calls
    bool looks_ahead = false;  // has winning_action
    bool has_bits = false;     // has observe_bits
    bool draws = false;        // chance is sampled with draw_outcome, and never listed
    // A move and the draw after it are one step, and the game may end at a time limit.
    bool is_environment = false;
    bool is_learned = false;  // see LearnedGame
    bool hides = false;       // has `information` and `resample`
  };

  // Throws GameError unless the spec makes sense and is within the limits.
  Game(Spec spec, std::vector<Symmetry> symmetries, Traits traits);
  virtual ~Game() = default;

  virtual void initial_state(void* out) const = 0;
  virtual void next_state(const void* state, int action, void* out) const = 0;
  // The mover, kChance or kTerminal. Writes the rewards if the game is over or has step rewards.
  int arrive(const void* state, float* rewards) const;
  // `out` has room for every action. Returns how many there are, which is at least 1.
  int legal_actions(const void* state, Action* out) const;
  // Replaces both lists. Impossible outcomes are left out.
  void chance_outcomes(const void* state, std::vector<Action>& outcomes,
                       std::vector<float>& probabilities) const;
  // If the game `draws`. Equal seeds give equal outcomes, from 0 to kMaxDrawnOutcome.
  virtual int draw_outcome(const void* /*state*/, uint64_t /*seed*/) const { return 0; }
  // One outcome, whether it is listed or drawn. The two lists are scratch.
  int random_outcome(const void* state, Random& random, std::vector<Action>& outcomes,
                     std::vector<float>& probabilities) const;
  // If the game `hides`: all that the seat knows, which is held like a state but is none.
  virtual void information(const void* /*state*/, int /*seat*/, void* /*out*/) const {}
  virtual uint64_t hash_information(const void* /*information*/) const { return 0; }
  virtual bool is_same_information(const void* /*one*/, const void* /*other*/) const {
    return true;
  }
  // Likewise: a random state with the same information for that seat.
  virtual void resample(const void* /*state*/, int /*seat*/, uint64_t /*seed*/,
                        void* /*out*/) const {}
  // Where only a time limit has ended the game: the seat that would have moved. Else kTerminal.
  virtual int truncated_mover(const void* /*state*/) const { return kTerminal; }
  // Of the step into a state where `player` is to move.
  double discount_into(int player) const {
    return traits.is_environment && player == kChance ? 1 : spec.discount;
  }
  // The game that is played, if this one only imagines it.
  virtual const Game& real() const { return *this; }
  virtual void observe(const void* state, float* out) const = 0;
  // If the game `has_bits`: the same numbers, 64 to a word. The rest of the last word is zeros.
  virtual void observe_bits(const void* /*state*/, uint64_t* /*out*/) const {}
  // A hash of the state's key, and whether two states with equal hashes have equal keys too.
  virtual uint64_t key(const void* state) const = 0;
  virtual bool has_same_key(const void* /*state*/, const void* /*other*/) const { return true; }
  virtual int winning_action(const void* /*state*/) const { return -1; }
  // Plays on at random, and writes each seat's return. False if the game had to be cut off.
  bool rollout(const void* state, Random& random, Action* scratch, float* returns) const;

  void assign(void* out, const void* state) const {
    if (!traits.native) {
      retain(state);
      release(out);
    }
    std::memcpy(out, state, traits.state_size);
  }
  // Where states are references: about how much memory a new one keeps alive.
  virtual size_t held_bytes() const { return 0; }
  virtual void retain(const void* /*state*/) const {}
  virtual void release(const void* /*state*/) const noexcept {}

  const Spec spec;
  const std::vector<Symmetry> symmetries;  // none, or all of them with the identity first
  const Traits traits;
  const size_t observation_size;
  const int value_size;  // values per row from an evaluator: the mover's, or one a seat

 protected:
  // The game's own answers, which the public methods above check.
  virtual int raw_arrive(const void* state, float* rewards) const = 0;
  virtual int raw_legal_actions(const void* state, Action* out) const = 0;
  virtual void raw_chance_outcomes(const void* state, OutcomeSink sink, void* target) const = 0;
  virtual bool raw_rollout(const void* state, Random& random, Action* scratch,
                           float* returns) const = 0;

 private:
  void check_rewards(const float* rewards) const;
};

// Holds one state outside a tree.
class StateBuffer {
 public:
  explicit StateBuffer(const Game& game) : game_(&game), words_((game.traits.state_size + 7) / 8) {}
  StateBuffer(StateBuffer&&) noexcept = default;
  StateBuffer& operator=(StateBuffer&&) = delete;
  ~StateBuffer() {
    if (!words_.empty()) game_->release(get());
  }

  void* get() { return words_.data(); }
  const void* get() const { return words_.data(); }
  void assign(const void* state) { game_->assign(get(), state); }
  void swap(StateBuffer& other) noexcept { words_.swap(other.words_); }

 private:
  const Game* game_;
  std::vector<uint64_t> words_;
};

}  // namespace pymcts

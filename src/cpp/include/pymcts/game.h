// What a native game is: one plain struct, with a trivially copyable State.
//
//   struct Nim {
//     struct State { int stones, player; };
//     explicit Nim(pymcts::Options& options);                      // optional
//     pymcts::Spec spec() const;
//     State initial_state() const;
//     State next_state(State state, int action) const;
//     void legal_actions(const State&, pymcts::Actions& out) const;
//     int player(const State&) const;                              // a seat, or pymcts::kChance
//     bool is_terminal(const State&) const;
//     void rewards(const State&, std::span<float> out) const;      // `out` arrives zeroed
//     void observe(const State&, std::span<float> out) const;      // likewise
//   };
//
// If every number of the observation is 0 or 1, `observe` is faster in this form:
//
//     void observe(const State&, pymcts::Bits& out) const;
//
// Optional members:
//
//     void chance_outcomes(const State&, pymcts::Outcomes& out) const;
//     Key key(const State&) const;                     // an integer, or any trivially copyable
//                                                      // type; default: the state itself
//     std::vector<pymcts::Symmetry> symmetries() const;
//     std::string render(const State&) const;
//     std::string action_name(const State&, int action) const;
//     int winning_action(const State&) const;          // ends the game with the mover's best
//                                                      // reward, or is -1; spares the network
//     State playout(State, pymcts::Random&) const;     // the end of a random game, for a rollout
//     State parse_state(const std::string&) const;     // throws std::invalid_argument, with why
//     std::string state_text(const State&) const;      // what `parse_state` reads
//
// A board game may state its grid, and then needs no `render`:
//
//     pymcts::GridSpec grid_spec() const;
//     std::string grid_cells(const State&) const;      // a character for each cell
//     pymcts::ActionCells action_cells(const State&, int action) const;
//                                                      // default: action n fills cell n, if any
//
// Several threads call these at once. Include <pymcts/plugin.h> to export the struct.
#pragma once

#include <array>
#include <bit>
#include <concepts>
#include <cstdint>
#include <cstring>
#include <optional>
#include <span>
#include <stdexcept>
#include <string>
#include <type_traits>
#include <vector>

#include "pymcts/options.h"
#include "pymcts/random.h"

namespace pymcts {

using Action = uint16_t;

inline constexpr int kChance = -1;
inline constexpr int kNoCell = -1;
inline constexpr int kMaxActions = 65535;
inline constexpr int kMaxPlayers = 16;

// Apple's libc++ tells hidden types apart by their address, which differs in each library. So an
// exception that passes from a plug-in to the engine has to be visible.
#if defined(__GNUC__) && !defined(_WIN32)
#define PYMCTS_VISIBLE __attribute__((visibility("default")))
#else
#define PYMCTS_VISIBLE
#endif

// A game broke its contract. Reaches Python as pymcts.GameError.
struct PYMCTS_VISIBLE GameError : std::runtime_error {
  using std::runtime_error::runtime_error;
};

struct Range {
  float low = -1;
  float high = 1;
};

struct Spec {
  int num_players = 2;
  int num_actions = 0;
  std::vector<int> observation_shape = {};
  std::optional<Range> value_range = Range{};  // of a seat's return; empty when unbounded
  bool zero_sum = num_players == 2;
  bool step_rewards = false;  // whether rewards also come before the end
  double discount = 1;
};

// A rearrangement that leaves the rules and the initial state as they are. Entry i of the image
// is entry `observation[i]` of the flat observation, and entry `actions[i]` of the policy.
struct Symmetry {
  std::vector<int> observation;
  std::vector<int> actions;
};

// A board. Its cells are numbered row * columns + column, from the top left. In `grid_cells`, a
// cell is '.' when empty, ' ' when the game never uses it, and otherwise the letter of a piece.
struct GridSpec {
  // A function, because GCC 12 crashes on such a list as a member's default.
  static std::vector<std::string> stones() { return {"X", "O"}; }

  int rows = 0;
  int columns = 0;
  std::vector<std::string> pieces = stones();  // for each seat, a letter for each kind of piece
  std::string neutral = {};                    // the letters of pieces that belong to no seat
  bool hexagonal = false;                      // each row lies half a cell right of the one above
  std::vector<std::string> row_names = {};     // from the top; by default 1, 2, 3...
  std::string column_names = {};               // a character each; by default a, b, c...
};

// The cell that an action takes a piece from, and the cell that it puts one on.
struct ActionCells {
  int from = kNoCell;
  int to = kNoCell;
};

// Collects the legal actions of one state.
class Actions {
 public:
  // `storage` has room for `num_actions`.
  Actions(Action* storage, int num_actions) : storage_(storage), num_actions_(num_actions) {}

  void add(int action) {
    if (action < 0 || action >= num_actions_ || size_ == num_actions_) [[unlikely]] {
      refuse(action, num_actions_);
    }
    storage_[size_++] = static_cast<Action>(action);
  }
  // Adds `first + i` for each set bit i: the quick way to list a row of a bitboard.
  void add_bits(int first, uint64_t bits) {
    const bool in_range =
        first >= 0 && static_cast<int>(std::bit_width(bits)) <= num_actions_ - first;
    // Writes eight actions for each byte, and keeps as many as it has bits.
    for (; in_range && bits != 0 && size_ + 8 <= num_actions_; bits >>= 8, first += 8) {
      auto [actions, count] = kSetBits[bits & 255];
      for (Action& action : actions) action += static_cast<Action>(first);
      std::memcpy(storage_ + size_, actions.data(), sizeof actions);
      size_ += count;
    }
    for (; bits != 0; bits &= bits - 1) add(first + std::countr_zero(bits));
  }
  int size() const { return size_; }

 private:
  struct SetBits {
    std::array<Action, 8> places;
    int count;
  };
  static constexpr auto kSetBits = [] {
    std::array<SetBits, 256> table{};
    for (int byte = 0; byte < 256; ++byte) {
      for (Action bit = 0; bit < 8; ++bit) {
        if ((byte >> bit & 1) != 0) table[byte].places[table[byte].count++] = bit;
      }
    }
    return table;
  }();

  [[noreturn]] static void refuse(int action, int num_actions) {
    if (action >= 0 && action < num_actions) throw GameError("legal_actions repeats an action");
    throw GameError("legal_actions gave " + std::to_string(action) + ", outside 0 to " +
                    std::to_string(num_actions - 1));
  }

  Action* storage_;
  int num_actions_;
  int size_ = 0;
};

// Collects an observation whose numbers are all 0 or 1.
class Bits {
 public:
  // `words` has room for `size` bits, which is how many the observation has.
  Bits(uint64_t* words, size_t size) : next_(words), left_(static_cast<int64_t>(size)) {}

  // Adds the lowest `count` bits, from 1 to 64, lowest first.
  void add(uint64_t bits, int count) {
    left_ -= count;
    if (count < 1 || count > 64 || left_ < 0) [[unlikely]] {
      throw GameError("observe gave more bits than observation_shape holds, or over 64 at once");
    }
    bits &= ~uint64_t{0} >> (64 - count);
    *next_ = word_ |= bits << used_;
    if (used_ + count >= 64) {
      word_ = bits >> 1 >> (63 - used_);
      ++next_;
    }
    used_ = (used_ + count) % 64;
  }
  void finish() {
    if (left_ != 0) throw GameError("observe gave fewer bits than observation_shape holds");
    if (used_ > 0) *next_ = word_;
  }

 private:
  uint64_t* next_;
  int64_t left_;
  uint64_t word_ = 0;  // what `next_` has so far
  int used_ = 0;
};

// Collects what chance can do in one state. Outcomes are numbered apart from actions.
class Outcomes {
 public:
  using Sink = void (*)(void* target, int outcome, double probability);

  Outcomes(Sink sink, void* target) : sink_(sink), target_(target) {}
  void add(int outcome, double probability) { sink_(target_, outcome, probability); }

 private:
  Sink sink_;
  void* target_;
};

template <class G>
concept ObservesBits =
    requires(const G game, const typename G::State state, Bits bits) { game.observe(state, bits); };

template <class G>
concept GameRules =
    std::is_trivially_copyable_v<typename G::State> && alignof(typename G::State) <= 8 &&
    requires(const G game, const typename G::State state, Actions actions, std::span<float> out) {
      { game.spec() } -> std::same_as<Spec>;
      { game.initial_state() } -> std::same_as<typename G::State>;
      { game.next_state(state, 0) } -> std::same_as<typename G::State>;
      { game.player(state) } -> std::convertible_to<int>;
      { game.is_terminal(state) } -> std::convertible_to<bool>;
      game.legal_actions(state, actions);
      game.rewards(state, out);
      requires ObservesBits<G> || requires { game.observe(state, out); };
    };

}  // namespace pymcts

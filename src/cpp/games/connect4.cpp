#include <array>
#include <bit>
#include <cstdint>
#include <string>
#include <vector>

#include "games/builtin.h"
#include "pymcts/grid.h"
#include "pymcts/plugin.h"

namespace pymcts {
namespace {

// A board is a bit for each cell, 8 * row + column, counting rows from the bottom. The eighth bit
// of each row stays clear, so that no line wraps round.
class Connect4 {
 public:
  struct State {
    uint64_t own = 0;    // the mover's stones
    uint64_t other = 0;  // the other seat's, and the two flags
  };

  static Spec spec() { return {.num_actions = kWidth, .observation_shape = {2, kHeight, kWidth}}; }
  static State initial_state() { return {}; }

  static State next_state(State state, int column) {
    const uint64_t stones = state.own | (playable(state) & kFirstColumn << column);
    const uint64_t flags = (~state.other & kSecondSeat) | (has_four(stones) ? kWon : 0);
    return {state.other & kBoard, stones | flags};
  }

  static void legal_actions(const State& state, Actions& out) {
    const unsigned open = open_columns(state);
    for (int column = 0; column < kWidth; ++column) {
      if ((open >> column & 1) != 0) out.add(column);
    }
  }

  static int player(const State& state) { return (state.other & kSecondSeat) != 0 ? 1 : 0; }
  static bool is_terminal(const State& state) {
    return (state.other & kWon) != 0 || open_columns(state) == 0;
  }

  static void rewards(const State& state, std::span<float> out) {
    if ((state.other & kWon) == 0) return;
    out[player(state)] = -1;
    out[1 - player(state)] = 1;
  }

  // The mover's stones, then the opponent's, with the top row first.
  static void observe(const State& state, Bits& out) {
    for (const uint64_t stones : {state.own, state.other}) {
      uint64_t plane = 0;
      for (int row = 0; row < kHeight; ++row)
        plane = plane << kWidth | (stones >> 8 * row & kBottomRow);
      out.add(plane, kHeight * kWidth);
    }
  }

  static int winning_action(const State& state) {
    uint64_t wins = 0;
    for (const int step : kSteps) {
      const uint64_t s = state.own;
      const uint64_t behind = s << step & s << 2 * step, ahead = s >> step & s >> 2 * step;
      wins |= (behind & (s << 3 * step | s >> step)) | (ahead & (s >> 3 * step | s << step));
    }
    wins &= playable(state);
    return wins == 0 ? -1 : std::countr_zero(wins) % 8;
  }

  static State playout(State state, Random& random) {
    while (!is_terminal(state)) {
      const int column = random.below(kWidth);
      if ((open_columns(state) >> column & 1) != 0) state = next_state(state, column);
    }
    return state;
  }

  static std::vector<Symmetry> symmetries() {
    std::vector<Symmetry> all = grid_symmetries(2, kHeight, kWidth);
    std::vector<Symmetry> upright{all[0], all[2]};
    for (Symmetry& symmetry : upright) symmetry.actions.resize(kWidth);
    return upright;
  }

  static GridSpec grid_spec() {
    return {.rows = kHeight,
            .columns = kWidth,
            .row_names = std::vector<std::string>(kHeight),
            .column_names = "1234567"};
  }

  static std::string grid_cells(const State& state) {
    return list_cells(kHeight, kWidth, [&](int row, int column) {
      const uint64_t cell = uint64_t{1} << (8 * (kHeight - 1 - row) + column);
      if (((state.own | state.other) & cell) == 0) return '.';
      return ((state.own & cell) != 0) == (player(state) == 0) ? 'X' : 'O';
    });
  }

  static ActionCells action_cells(const State& state, int column) {
    const int stones = std::popcount((state.own | state.other) & kFirstColumn << column);
    return {.to = (kHeight - 1 - stones) * kWidth + column};
  }

  static std::string action_name(const State& /*state*/, int column) {
    return std::to_string(column + 1);
  }

 private:
  static constexpr int kWidth = 7, kHeight = 6;
  static constexpr uint64_t kFirstColumn = 0x010101010101, kBottomRow = 0x7f;
  static constexpr uint64_t kBoard = kFirstColumn * kBottomRow;
  static constexpr uint64_t kWon = uint64_t{1} << 63, kSecondSeat = uint64_t{1} << 62;
  static constexpr std::array kSteps{1, 7, 8, 9};

  static uint64_t playable(const State& state) {
    const uint64_t taken = state.own | state.other;
    return (taken << 8 | kBottomRow) & ~taken & kBoard;
  }

  static unsigned open_columns(const State& state) {
    return ~(state.own | state.other) >> 8 * (kHeight - 1) & kBottomRow;
  }

  static bool has_four(uint64_t stones) {
    uint64_t fours = 0;
    for (const int step : kSteps) {
      const uint64_t pairs = stones & stones >> step;
      fours |= pairs & pairs >> 2 * step;
    }
    return fours != 0;
  }
};

}  // namespace

const GameTable& connect4_table() { return kGameTable<Connect4>; }

}  // namespace pymcts

// Othello on bitboards. Actions are the cells, then a pass, which is legal when nothing else is.
#include <array>
#include <bit>
#include <cstdint>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "builtin.h"
#include "pymcts/grid.h"
#include "pymcts/plugin.h"

namespace pymcts {
namespace {

class Othello {
 public:
  using Cells = uint64_t;  // bit row * size + column

  struct State {
    Cells own, enemy;
    Cells moves;  // where the mover may play
    uint32_t player;
    uint32_t over;
  };

  explicit Othello(Options& options) : size_(std::stoi(options.choice("size", {"8", "6"}))) {
    Cells inner_columns = 0;
    for (int cell = 0; cell < area(); ++cell) {
      all_ |= bit(cell);
      if (cell % size_ != 0 && cell % size_ != size_ - 1) inner_columns |= bit(cell);
    }
    lines_ = {{{1, inner_columns},
               {size_ - 1, inner_columns},
               {size_, all_},
               {size_ + 1, inner_columns}}};
  }

  Spec spec() const {
    return {.num_actions = area() + 1, .observation_shape = {kPlanes, size_, size_}};
  }

  State initial_state() const {
    const int corner = (size_ / 2 - 1) * (size_ + 1);  // of the central four
    return position(bit(corner + 1) | bit(corner + size_), bit(corner) | bit(corner + size_ + 1),
                    0);
  }

  State next_state(const State& state, int action) const {
    const Cells stone = action == pass() ? 0 : bit(action);
    Cells flipped = 0;
    for (const Line& line : lines_) {
      const auto [up, down] = runs(stone, state.enemy, line);
      if ((up << line.stride & state.own) != 0) flipped |= up;
      if ((down >> line.stride & state.own) != 0) flipped |= down;
    }
    return position(state.enemy ^ flipped, state.own | flipped | stone, 1 - state.player);
  }

  void legal_actions(const State& state, Actions& out) const {
    out.add_bits(0, state.moves);
    if (state.moves == 0 && !is_terminal(state)) out.add(pass());
  }

  int player(const State& state) const { return static_cast<int>(state.player); }
  bool is_terminal(const State& state) const { return state.over != 0; }

  void rewards(const State& state, std::span<float> out) const {
    const int lead = std::popcount(state.own) - std::popcount(state.enemy);
    if (!is_terminal(state) || lead == 0) return;
    out[state.player] = lead > 0 ? 1 : -1;
    out[1 - state.player] = -out[state.player];
  }

  void observe(const State& state, Bits& out) const {
    const std::array planes{state.own, state.enemy, ~(state.own | state.enemy), state.moves};
    for (const Cells plane : planes) out.add(plane, area());
  }

  // The four that keep the colours of the initial stones.
  std::vector<Symmetry> symmetries() const {
    std::vector<Symmetry> kept;
    for (Symmetry& symmetry : grid_symmetries(kPlanes, size_, size_)) {
      const Cells black = initial_state().own;
      if ((black & bit(symmetry.actions[std::countr_zero(black)])) == 0) continue;
      symmetry.actions.push_back(pass());
      kept.push_back(std::move(symmetry));
    }
    return kept;
  }

  GridSpec grid_spec() const { return {.rows = size_, .columns = size_}; }

  std::string grid_cells(const State& state) const {
    return list_cells(size_, size_, [&](int row, int column) {
      const Cells cell = bit(row * size_ + column);
      if (((state.own | state.enemy) & cell) == 0) return '.';
      return ((state.own & cell) != 0) == (state.player == 0) ? 'X' : 'O';
    });
  }

  std::string action_name(const State& /*state*/, int action) const {
    return action == pass() ? "pass" : cell_name(action, size_);
  }

 private:
  static constexpr int kPlanes = 4;  // own, enemy, empty, legal

  // A direction and its opposite. Only `flippable` cells have a neighbour on both sides.
  struct Line {
    int stride;
    Cells flippable;
  };

  static Cells bit(int cell) { return Cells{1} << cell; }
  int area() const { return size_ * size_; }
  int pass() const { return area(); }

  // The unbroken runs of `enemy` stones that start next to `from`, towards higher and lower cells.
  static std::pair<Cells, Cells> runs(Cells from, Cells enemy, const Line& line) {
    enemy &= line.flippable;
    Cells up = from << line.stride & enemy, down = from >> line.stride & enemy;
    for (int length = 1; length < 6; ++length) {
      up |= up << line.stride & enemy;
      down |= down >> line.stride & enemy;
    }
    return {up, down};
  }

  Cells moves(Cells own, Cells enemy) const {
    Cells ends = 0;
    for (const Line& line : lines_) {
      const auto [up, down] = runs(own, enemy, line);
      ends |= up << line.stride | down >> line.stride;
    }
    return ends & all_ & ~(own | enemy);
  }

  State position(Cells own, Cells enemy, uint32_t player) const {
    const Cells playable = moves(own, enemy);
    return {own, enemy, playable, player, playable == 0 && moves(enemy, own) == 0};
  }

  int size_;
  Cells all_ = 0;
  std::array<Line, 4> lines_{};
};

}  // namespace

const GameTable& othello_table() { return kGameTable<Othello>; }

}  // namespace pymcts

// Gomoku with any board and line length, and tic-tac-toe as its smallest case. Longer lines win
// too.
#include <algorithm>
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

constexpr int kMaxSide = 20;

enum class Planes : uint8_t {
  kBare,     // the mover's stones and the opponent's
  kStones,   // those, and ones, by which a padded convolution finds the edge
  kSlap,     // the two, the last move, and ones when the first seat is to move
  kFlipped,  // the same with the rows reversed, as AlphaZero_Gomoku has them
};

struct Board {
  int width, height, connect;
  Planes planes;
};

Board read_board(Options& options) {
  const int size = options.integer("size", 15, 1, kMaxSide);
  const int width = options.integer("width", size, 1, kMaxSide);
  const int height = options.integer("height", size, 1, kMaxSide);
  const int connect = options.integer("connect", 5, 1, std::max(width, height));
  const std::string planes = options.choice("planes", {"stones", "slap", "flipped"});
  if (planes == "stones") return {width, height, connect, Planes::kStones};
  return {width, height, connect, planes == "slap" ? Planes::kSlap : Planes::kFlipped};
}

// Every node stores a state, so a small board gets a small `Row`.
template <class Row, int kRows>
class Gomoku {
 public:
  struct State {
    std::array<std::array<Row, kRows>, 2> rows{};  // by seat; a bit for each column
    int16_t last = -1;
    uint16_t stones : 15 = 0;
    uint16_t won : 1 = 0;  // by the last move
  };

  explicit Gomoku(Board board) : board_(board), area_(board.width * board.height) {
    for (int cell = 0; cell < area_; ++cell) {
      cells_[cell] = {static_cast<uint8_t>(cell / board.width),
                      static_cast<uint8_t>(cell % board.width)};
    }
  }
  explicit Gomoku(Options& options) : Gomoku(read_board(options)) {}

  Spec spec() const {
    return {.num_actions = area_, .observation_shape = {num_planes(), board_.height, board_.width}};
  }
  static State initial_state() { return {}; }

  State next_state(const State& before, int action) const {
    const Cell cell = cells_[action];
    State state = before;
    state.won = completes_line(before.rows[player(before)], cell);
    state.rows[player(before)][cell.row] |= Row{1} << cell.column;
    state.last = static_cast<int16_t>(action);
    ++state.stones;
    return state;
  }

  void legal_actions(const State& state, Actions& out) const {
    for_each_word([&](int row) { return empty(state, row); },
                  [&](uint64_t cells, int first, int /*count*/) { out.add_bits(first, cells); });
  }

  static int player(const State& state) { return state.stones % 2; }
  bool is_terminal(const State& state) const { return state.won || state.stones == area_; }

  static void rewards(const State& state, std::span<float> out) {
    if (!state.won) return;
    out[player(state)] = -1;
    out[1 - player(state)] = 1;
  }

  void observe(const State& state, Bits& out) const {
    const auto add = [&](const Rows& rows) {
      for_each_word([&](int row) { return rows[shown_row(row)]; },
                    [&](uint64_t cells, int /*first*/, int count) { out.add(cells, count); });
    };
    add(state.rows[player(state)]);
    add(state.rows[1 - player(state)]);
    if (board_.planes == Planes::kBare) return;
    if (board_.planes != Planes::kStones) {
      Rows last{};
      if (state.last >= 0) last[cells_[state.last].row] = Row{1} << cells_[state.last].column;
      add(last);
    }
    const bool is_lit = board_.planes == Planes::kStones || player(state) == 0;
    for (int left = area_; left > 0; left -= 64)
      out.add(is_lit ? ~uint64_t{0} : 0, std::min(left, 64));
  }

  // Slides a window of `connect` cells over whole rows at once, looking for one with a single gap.
  int winning_action(const State& state) const {
    const Rows& own = state.rows[player(state)];
    if (state.stones / 2 < board_.connect - 1) return -1;
    for (const auto [down, right] : kDirections) {
      for (int top = 0; top + down * (board_.connect - 1) < board_.height; ++top) {
        const auto aligned = [right = right](int i, uint64_t row) {
          return row << kMaxSide >> (kMaxSide + right * i);
        };
        uint64_t full = ~uint64_t{0}, one_gap = 0;
        for (int i = 0; i < board_.connect && (full | one_gap) != 0; ++i) {
          const uint64_t stones = aligned(i, own[top + down * i]);
          one_gap = (one_gap & stones) | (full & aligned(i, empty(state, top + down * i)));
          full &= stones;
        }
        for (int i = 0; one_gap != 0; ++i) {
          const int row = top + down * i, column = std::countr_zero(one_gap) + right * i;
          if ((own[row] >> column & 1) == 0) return row * board_.width + column;
        }
      }
    }
    return -1;
  }

  // Keeps a mask for every line of the board, so that each stone costs four tests.
  State playout(State state, Random& random) const {
    std::array<std::array<uint32_t, 6 * kRows>, 2> lines{};
    const auto place = [&](int seat, Cell cell) {
      const uint32_t across = 1U << cell.column;
      auto& own = lines[seat];
      // Two masks to a word: the spare bits between them end any run.
      const uint64_t straight =
          uint64_t{own[cell.row] |= across} << 32 | (own[kRows + cell.column] |= 1U << cell.row);
      const uint64_t slanted = uint64_t{own[2 * kRows + cell.row + cell.column] |= across} << 32 |
                               (own[5 * kRows + cell.row - cell.column] |= across);
      return has_run(straight, slanted);
    };

    std::array<Cell, kRows * kRows> open;  // NOLINT(*-member-init): only `count` are read
    int count = 0;
    for (int row = 0; row < board_.height; ++row) {
      const auto for_each = [&](uint32_t bits, auto use) {
        for (; bits != 0; bits &= bits - 1) {
          use(Cell{static_cast<uint8_t>(row), static_cast<uint8_t>(std::countr_zero(bits))});
        }
      };
      for_each(empty(state, row), [&](Cell cell) { open[count++] = cell; });
      for_each(state.rows[0][row], [&](Cell cell) { place(0, cell); });
      for_each(state.rows[1][row], [&](Cell cell) { place(1, cell); });
    }
    int seat = player(state);
    bool won = false;
    for (; count > 0 && !won; seat ^= 1) {
      Cell& drawn = open[random.below(count)];
      const Cell cell = std::exchange(drawn, open[--count]);
      won = place(seat, cell);
    }
    for (int row = 0; row < kRows; ++row) {
      for (seat = 0; seat < 2; ++seat) state.rows[seat][row] = static_cast<Row>(lines[seat][row]);
    }
    state.stones = area_ - count;
    state.won = won;
    return state;
  }

  std::vector<Symmetry> symmetries() const {
    std::vector<Symmetry> symmetries = grid_symmetries(num_planes(), board_.height, board_.width);
    const auto shown = [&](int cell) {
      return shown_row(cells_[cell].row) * board_.width + cells_[cell].column;
    };
    for (Symmetry& symmetry : symmetries) {
      for (int cell = 0; cell < area_; ++cell) {
        symmetry.actions[cell] = shown(symmetry.observation[shown(cell)]);
      }
    }
    return symmetries;
  }

  // The last move counts only where the observation shows it.
  State key(State state) const {
    const bool shows_last = board_.planes == Planes::kSlap || board_.planes == Planes::kFlipped;
    if (!shows_last) state.last = -1;
    return state;
  }

  GridSpec grid_spec() const { return {.rows = board_.height, .columns = board_.width}; }

  std::string grid_cells(const State& state) const {
    return list_cells(board_.height, board_.width, [&](int row, int column) {
      return ".XO"[(state.rows[0][row] >> column & 1) + 2 * (state.rows[1][row] >> column & 1)];
    });
  }

  std::string action_name(const State& /*state*/, int action) const {
    return cell_name(action, board_.width);
  }

 private:
  using Rows = std::array<Row, kRows>;
  struct Cell {
    uint8_t row, column;
  };
  static constexpr std::array<std::array<int, 2>, 4> kDirections{{{0, 1}, {1, 0}, {1, 1}, {1, -1}}};

  int num_planes() const { return std::min(2 + static_cast<int>(board_.planes), 4); }
  int shown_row(int row) const {
    return board_.planes == Planes::kFlipped ? board_.height - 1 - row : row;
  }
  uint32_t empty(const State& state, int row) const {
    return ~(state.rows[0][row] | state.rows[1][row]) & ((1U << board_.width) - 1);
  }

  // Joins the `cells_of(row)` of a few rows, and calls `visit(those bits, first cell, count)`.
  template <class CellsOf, class Visit>
  void for_each_word(CellsOf cells_of, Visit visit) const {
    constexpr int kRowsPerWord = std::min(64 / kRows, kRows);
    for (int top = 0; top < board_.height; top += kRowsPerWord) {
      const int rows = std::min(kRowsPerWord, board_.height - top);
      uint64_t cells = 0;
      for (int row = rows - 1; row >= 0; --row) cells = cells << board_.width | cells_of(top + row);
      visit(cells, top * board_.width, rows * board_.width);
    }
  }

  bool has_run(uint64_t a, uint64_t b) const {
    if (board_.connect == 5) {  // the usual game, unrolled
      const uint64_t a2 = a & a >> 1, b2 = b & b >> 1;
      return ((a2 & a2 >> 2 & a >> 4) | (b2 & b2 >> 2 & b >> 4)) != 0;
    }
    for (int length = 1; length < board_.connect; ++length) {
      a &= a >> 1;
      b &= b >> 1;
    }
    return (a | b) != 0;
  }

  bool completes_line(const Rows& own, Cell cell) const {
    // A bit for each row, of the three lines that cross them at this cell.
    uint64_t column = 0, slants = 0;
    const int last = std::min(cell.row + board_.connect, board_.height);
    for (int row = std::max(cell.row - board_.connect + 1, 0); row < last; ++row) {
      const uint64_t bits = row == cell.row ? ~uint64_t{0} : uint64_t{own[row]} << kMaxSide;
      const int middle = kMaxSide + cell.column, offset = row - cell.row;
      column |= (bits >> middle & 1) << row;
      slants |= ((bits >> (middle + offset) & 1) << 32 | (bits >> (middle - offset) & 1)) << row;
    }
    return has_run((own[cell.row] | uint64_t{1} << cell.column) << 32 | column, slants);
  }

  Board board_;
  int area_;
  std::array<Cell, kRows * kRows> cells_{};
};

struct TicTacToe : Gomoku<uint8_t, 3> {
  TicTacToe() : Gomoku(Board{3, 3, 3, Planes::kBare}) {}
};

}  // namespace

const GameTable& tictactoe_table() { return kGameTable<TicTacToe>; }

const GameTable& gomoku_table(Options options) {
  const Board board = read_board(options);
  const int side = std::max(board.width, board.height);
  if (side <= 8) return kGameTable<Gomoku<uint8_t, 8>>;
  if (side <= 16) return kGameTable<Gomoku<uint16_t, 16>>;
  return kGameTable<Gomoku<uint32_t, kMaxSide>>;
}

}  // namespace pymcts

// Russian checkers. One action is one step or one jump; a chain of jumps keeps the turn.
#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>
#include <cstdlib>
#include <span>
#include <stdexcept>
#include <string>
#include <string_view>
#include <utility>

#include "builtin.h"
#include "checkers_board.h"
#include "checkers_fen.h"
#include "pymcts/grid.h"
#include "pymcts/plugin.h"

namespace pymcts::checkers {
namespace {

constexpr int kMaxKingPlies = 30;
constexpr int kMaxCountedPieces = 7;  // with more, no ending is drawn for want of progress
constexpr int kMaxQuietPlies = 128;
constexpr int kPlanes = 8;

// An action is 32 * (direction + 4 * (distance - 1)) + square, as the mover sees the board.
struct Move {
  int from, direction, distance;

  static Move of(int action) { return {action % 32, action / 32 % 4, action / 128 + 1}; }
  int action() const { return 32 * (direction + 4 * (distance - 1)) + from; }

  // Where the piece lands, and the squares that it flies over.
  std::pair<Squares, Squares> path() const {
    Squares to = step(square(from), direction), passed = 0;
    for (int i = 1; i < distance; ++i, to = step(to, direction)) passed |= to;
    return {to, passed};
  }
};

class Checkers {
 public:
  enum class Status : uint8_t { kPlaying, kLost, kDrawn };

  struct State {
    Board board;
    uint8_t player = 0;
    Status status = Status::kPlaying;  // of `player`
    int8_t chain = -1;                 // the square whose piece must jump again
    uint8_t quiet_plies = 0;           // since a capture or promotion
    uint8_t occurrences = 1;           // of this position
    uint8_t king_plies = 0;            // in a row, without a capture
    // Those plies, by slide_number. No position before them can come again.
    std::array<uint8_t, kMaxKingPlies> slides{};
  };

  explicit Checkers(Options& options) : initial_(parse_state(options.text("fen", kInitialFen))) {}

  Spec spec() const { return {.num_actions = 32 * 4 * 7, .observation_shape = {kPlanes, 8, 8}}; }
  State initial_state() const { return initial_; }
  int player(const State& state) const { return state.player; }
  bool is_terminal(const State& state) const { return state.status != Status::kPlaying; }

  void legal_actions(const State& state, Actions& out) const {
    if (is_terminal(state)) return;
    const Board& board = state.board;
    add_jumps(board, state.chain < 0 ? board.own : square(state.chain), out);
    if (out.size() == 0) add_steps(board, out);
  }

  State next_state(State state, int action) const {
    const Move move = Move::of(action);
    const auto [to, passed] = move.path();
    const Squares victim = passed & state.board.enemy;
    const bool king = (state.board.kings & square(move.from)) != 0;
    const bool promoted = !king && (to & kFarRank) != 0;
    state.board = state.board.moved(square(move.from), to, victim);

    if (king && victim == 0) {
      state.slides[state.king_plies++ % kMaxKingPlies] = slide_number(square(move.from), to);
    } else {
      state.slides = {};
      state.king_plies = 0;
    }
    const bool counted = std::popcount(state.board.own | state.board.enemy) <= kMaxCountedPieces;
    const bool quiet = counted && victim == 0 && !promoted;
    state.quiet_plies = quiet ? std::min<uint8_t>(state.quiet_plies + 1, kMaxQuietPlies) : 0;
    state.occurrences = count_occurrences(state);

    if (victim != 0 && state.board.can_jump(to)) {
      state.chain = static_cast<int8_t>(std::countr_zero(to));
      return state;
    }
    state.chain = -1;
    state.board.captured = 0;
    state.board = state.board.turned();
    state.player ^= 1;
    state.status = judge(state);
    return state;
  }

  void rewards(const State& state, std::span<float> out) const {
    if (state.status != Status::kLost) return;
    out[state.player] = -1;
    out[1 - state.player] = 1;
  }

  // Planes are indexed [file][rank], as the mover sees the board.
  void observe(const State& state, std::span<float> out) const {
    const auto mark = [&](int plane, Squares squares, float value) {
      for (; squares != 0; squares &= squares - 1) {
        const int at = std::countr_zero(squares);
        out[64 * plane + 8 * file_of(at) + rank_of(at)] = value;
      }
    };
    const Board& board = state.board;
    mark(0, board.own & ~board.kings, 1);
    mark(1, board.own & board.kings, 1);
    mark(2, board.enemy & ~board.kings, 1);
    mark(3, board.enemy & board.kings, 1);
    if (state.chain >= 0) mark(4, square(state.chain), 1);
    mark(4, board.captured, -1);
    std::ranges::fill(out.subspan(64 * 5, 64), static_cast<float>(state.quiet_plies) / 128);
    std::ranges::fill(out.subspan(64 * 6, 64), static_cast<float>(state.king_plies) / 32);
    std::ranges::fill(out.subspan(64 * 7, 64), static_cast<float>(state.occurrences) / 4);
  }

  // The text holds none of the counts towards a draw.
  static State parse_state(std::string_view text) {
    const Setup setup = parse_fen(std::string(text));
    State state{.board = setup.player == 0 ? setup.board : setup.board.turned(),
                .player = static_cast<uint8_t>(setup.player)};
    if (setup.chain >= 0) {
      state.chain = static_cast<int8_t>(as_white(state, setup.chain));
      if (!state.board.can_jump(state.board.own & square(state.chain))) {
        throw std::invalid_argument("fen: the mover has no jump from " + square_name(setup.chain));
      }
    }
    state.status = judge(state);
    return state;
  }

  static std::string state_text(const State& state) {
    return write_fen({.player = state.player,
                      .board = state.player == 0 ? state.board : state.board.turned(),
                      .chain = state.chain < 0 ? -1 : as_white(state, state.chain)});
  }

  // White is at the bottom. Capitals are kings, and * is a captured piece that still blocks.
  GridSpec grid_spec() const {
    return {.rows = 8,
            .columns = 8,
            .pieces = {"wW", "bB"},
            .neutral = "*",
            .row_names = {"8", "7", "6", "5", "4", "3", "2", "1"}};
  }

  std::string grid_cells(const State& state) const {
    return list_cells(8, 8, [&](int row, int file) {
      const int rank = 7 - row;
      if (!is_dark(file, rank)) return ' ';
      return mark(state, square(as_white(state, square_at(file, rank))));
    });
  }

  ActionCells action_cells(const State& state, int action) const {
    const auto cell = [&](int seen_by_mover) {
      const int at = as_white(state, seen_by_mover);
      return 8 * (7 - rank_of(at)) + file_of(at);
    };
    const Move move = Move::of(action);
    return {.from = cell(move.from), .to = cell(std::countr_zero(move.path().first))};
  }

  // "c3-d4" or, for a jump, "c3:e5".
  std::string action_name(const State& state, int action) const {
    const Move move = Move::of(action);
    const auto [to, passed] = move.path();
    if (to == 0) return "off the board";
    return square_name(as_white(state, move.from)) + ((passed & state.board.enemy) ? ':' : '-') +
           square_name(as_white(state, std::countr_zero(to)));
  }

 private:
  static void add_steps(const Board& board, Actions& out) {
    for (int direction = 0; direction < 4; ++direction) {
      // `movers` can go `distance` squares; from the squares `clear`, that far is empty.
      Squares movers = is_forward(direction) ? board.own : board.own & board.kings;
      Squares clear = board.empty();
      for (int distance = 1; movers != 0; ++distance, movers &= board.kings) {
        clear = step(clear, opposite(direction));
        movers &= clear;
        for (Squares rest = movers; rest != 0; rest &= rest - 1) {
          out.add(Move{std::countr_zero(rest), direction, distance}.action());
        }
      }
    }
  }

  static void add_jumps(const Board& board, Squares pieces, Actions& out) {
    for (int direction = 0; direction < 4; ++direction) {
      const int back = opposite(direction);
      const Squares attackers = step(step(board.empty(), back) & board.enemy, back);
      for (Squares men = pieces & ~board.kings & attackers; men != 0; men &= men - 1) {
        out.add(Move{std::countr_zero(men), direction, 2}.action());
      }
      for (Squares kings = pieces & board.kings; kings != 0; kings &= kings - 1) {
        add_king_jumps(board, std::countr_zero(kings), direction, out);
      }
    }
  }

  // A king that can land where it jumps again must do so.
  static void add_king_jumps(const Board& board, int from, int direction, Actions& out) {
    const Squares approach = slide(square(from), direction, board.empty());
    const Squares victim = step(approach, direction) & board.enemy;
    if (victim == 0) return;
    const Squares landings = slide(victim, direction, board.empty()) ^ victim;
    Squares onward = 0;
    for (Squares to = step(victim, direction); (to & landings) != 0; to = step(to, direction)) {
      if (board.moved(square(from), to, victim).can_jump(to)) onward |= to;
    }
    for (Squares rest = onward != 0 ? onward : landings; rest != 0; rest &= rest - 1) {
      const int distance = std::abs(rank_of(std::countr_zero(rest)) - rank_of(from));
      out.add(Move{from, direction, distance}.action());
    }
  }

  // A position has occurred before if each side's slides since then cancel out.
  static uint8_t count_occurrences(const State& state) {
    uint8_t count = 1;
    Squares last_mover = 0, other = 0;
    for (int ply = std::min<int>(state.king_plies, kMaxKingPlies); ply >= 2; ply -= 2) {
      last_mover ^= kSlides[state.slides[ply - 1]];
      other ^= kSlides[state.slides[ply - 2]];
      if ((last_mover | other) == 0) ++count;
    }
    return count;
  }

  static Status judge(const State& state) {
    const Board& board = state.board;
    if (!board.can_step() && !board.can_jump(board.own)) return Status::kLost;
    if (state.occurrences >= 3 || state.king_plies >= kMaxKingPlies) return Status::kDrawn;
    if ((board.own & board.kings) == 0 || (board.enemy & board.kings) == 0) return Status::kPlaying;
    const int pieces = std::popcount(board.own | board.enemy);
    const int limit = pieces <= 3 ? 10 : pieces <= 5 ? 60 : 120;
    return state.quiet_plies >= limit ? Status::kDrawn : Status::kPlaying;
  }

  // Converts a square between the mover's view and White's, either way.
  static int as_white(const State& state, int at) { return state.player == 0 ? at : 31 - at; }

  static char mark(const State& state, Squares at) {
    const Board& board = state.board;
    if ((board.empty() & at) != 0) return '.';
    if ((board.captured & at) != 0) return '*';
    const bool white = ((board.own & at) != 0) == (state.player == 0);
    return ((board.kings & at) != 0 ? "BW" : "bw")[white ? 1 : 0];
  }

  State initial_;
};

static_assert(sizeof(Checkers::State) == 52, "every node stores one");

}  // namespace
}  // namespace pymcts::checkers

namespace pymcts {

const GameTable& checkers_table() { return kGameTable<checkers::Checkers>; }

}  // namespace pymcts

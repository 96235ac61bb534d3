// Chess and Chess960. A draw needs no claim: the third occurrence of a position ends the game, and
// so do 100 plies without a capture or a pawn's move.
#include <algorithm>
#include <array>
#include <cstdint>
#include <span>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

#include "games/builtin.h"
#include "games/chess_text.h"
#include "pymcts/grid.h"
#include "pymcts/plugin.h"

namespace pymcts::chess {
namespace {

constexpr int kMostQuietPlies = 100;
constexpr int kUsualStart = 518;
constexpr int kNumActions = 1858;
constexpr int kPlanes = 21;  // docs/games.md lists them
// After a FEN, this says that the game goes on, even if a rule has drawn it. A GUI may ask for
// that.
constexpr std::string_view kGoesOn = " *";

// The actions are numbered as in Leela Chess Zero, and as the mover sees the board: each move of a
// queen or a knight, by origin and target; and then each promotion to a queen, rook or bishop.
struct Numbering {
  std::array<Move, kNumActions> moves{};
  std::array<std::array<Action, 64>, 64> plain{};
  std::array<std::array<Action, 8>, 8> to_queen{};  // by the two files

  constexpr Numbering() {
    Action next = 0;
    for (int from = 0; from < 64; ++from) {
      const Reach& reach = kReach[from];
      for_each(reach.knight | reach.straight() | reach.slanted(),
               [&](int to) { moves[plain[from][to] = next++] = {from, to}; });
    }
    for (int from = 48; from < 56; ++from) {
      for_each(kReach[from].king & kLastRank, [&](int to) {
        to_queen[from % 8][to % 8] = next;
        for (const Piece piece : {Piece::kQueen, Piece::kRook, Piece::kBishop}) {
          moves[next++] = {from, to, piece};
        }
      });
    }
  }

  int action(Move move) const {
    if (move.promotion == Piece::kKnight) return plain[move.from][move.to];
    const int after_queen = static_cast<int>(Piece::kQueen) - static_cast<int>(move.promotion);
    return to_queen[move.from % 8][move.to % 8] + after_queen;
  }
};
constexpr Numbering kNumbering;

class Chess {
 public:
  enum class Status : uint8_t { kPlaying, kMated, kDrawn };

  struct State : Position {
    Status status = Status::kPlaying;
    uint8_t occurrences = 1;  // of this position
    // The plies since the last that no later one can undo: each a piece and two squares, as its
    // mover saw them. Only positions among these can come again.
    uint8_t undoable = 0;
    std::array<uint16_t, kMostQuietPlies> plies{};
  };

  explicit Chess(Options& options) {
    const int number = options.integer("chess960", kUsualStart, 0, 959);
    const std::string fen = options.text("fen", "");
    if (!fen.empty() && number != kUsualStart)
      throw std::invalid_argument("give fen or chess960, not both");
    initial_ = parse_state(fen.empty() ? starting_fen(number) : fen);
  }

  static Spec spec() { return {.num_actions = kNumActions, .observation_shape = {kPlanes, 8, 8}}; }
  State initial_state() const { return initial_; }
  static int player(const State& state) { return state.player; }
  static bool is_terminal(const State& state) { return state.status != Status::kPlaying; }

  static void legal_actions(const State& state, Actions& out) {
    if (is_terminal(state)) return;
    state.board.for_each_move([&](Move move) { out.add(kNumbering.action(move)); });
  }

  static State next_state(const State& before, int action) {
    const Move move = kNumbering.moves[action];
    const Board& board = before.board;
    const Piece piece = board.at(move.from);
    const bool is_quiet = piece != Piece::kPawn && !board.captures(move);
    State state{{board.after(move), static_cast<uint8_t>(1 - before.player),
                 static_cast<uint16_t>(is_quiet ? before.quiet_plies + 1 : 0),
                 static_cast<uint16_t>(before.move_number + before.player)}};
    if (is_quiet && board.en_passant == 0 && state.board.enemy_castling == board.castling) {
      state.plies = before.plies;
      state.plies[before.undoable] =
          static_cast<uint16_t>(static_cast<int>(piece) << 12 | move.from << 6 | move.to);
      state.undoable = static_cast<uint8_t>(before.undoable + 1);
      state.occurrences = count_occurrences(state);
    }
    state.status = judge(state);
    return state;
  }

  static void rewards(const State& state, std::span<float> out) {
    if (state.status != Status::kMated) return;
    out[state.player] = -1;
    out[1 - state.player] = 1;
  }

  static void observe(const State& state, Bits& out) {
    const Board& board = state.board;
    for (const Squares side : {board.own, board.enemy}) {
      for (int piece = 0; piece < kPieceKinds; ++piece)
        out.add(side & board.all(static_cast<Piece>(piece)), 64);
    }
    for (const Squares plane : {flipped(board.turned().danger()), board.danger(),
                                board.castling_rooks(), board.passed_square()}) {
      out.add(plane, 64);
    }
    const int quiet = state.quiet_plies;
    for (const bool is_lit : {true, state.occurrences > 1, quiet >= 30, quiet >= 60, quiet >= 85}) {
      out.add(is_lit ? ~Squares{0} : 0, 64);
    }
  }

  static State key(State state) {
    state.move_number = 0;
    return state;
  }

  static State parse_state(std::string_view text) {
    const bool goes_on = text.ends_with(kGoesOn);
    State state{read_fen(text.substr(0, text.size() - (goes_on ? kGoesOn.size() : 0)))};
    if (!goes_on || !state.board.can_move()) state.status = judge(state);
    return state;
  }
  static std::string state_text(const State& state) { return write_fen(state); }

  static GridSpec grid_spec() {
    return {.rows = 8,
            .columns = 8,
            .pieces = {"PNBRQK", "pnbrqk"},
            .row_names = {"8", "7", "6", "5", "4", "3", "2", "1"}};
  }

  static std::string grid_cells(const State& state) {
    return list_cells(8, 8, [&](int row, int file) { return state.letter(8 * (7 - row) + file); });
  }

  // From the usual squares, a castling king goes two files. From any others, it goes to its rook.
  static ActionCells action_cells(const State& state, int action) {
    Move move = kNumbering.moves[action];
    if (state.board.castles(move) && move.from == 4 && (move.to == 0 || move.to == 7)) {
      move.to = state.board.kings_landing(move.to);
    }
    return {flipped_square(state.as_white(move.from)), flipped_square(state.as_white(move.to))};
  }

  static std::string action_name(const State& state, int action) {
    bool is_legal = false;
    state.board.for_each_move([&](Move move) { is_legal |= kNumbering.action(move) == action; });
    return is_legal ? write_san(state, kNumbering.moves[action]) : "illegal";
  }

 private:
  // A position has occurred before if the plies since then have left each kind of piece as it was.
  static uint8_t count_occurrences(const State& state) {
    std::array<std::array<Squares, kPieceKinds>, 2> moved{};
    int count = 1, kinds_moved = 0;
    for (int ago = 1; ago <= state.undoable; ++ago) {
      const unsigned ply = state.plies[state.undoable - ago];
      Squares& squares = moved[ago % 2][ply >> 12];
      kinds_moved -= squares != 0 ? 1 : 0;
      squares ^= bit(static_cast<int>(ply >> 6 & 63)) | bit(static_cast<int>(ply & 63));
      kinds_moved += squares != 0 ? 1 : 0;
      count += kinds_moved == 0 && ago % 2 == 0 ? 1 : 0;
    }
    return static_cast<uint8_t>(count);
  }

  static Status judge(const State& state) {
    if (!state.board.can_move()) return state.board.is_in_check() ? Status::kMated : Status::kDrawn;
    const bool is_drawn = state.board.lacks_material() || state.quiet_plies >= kMostQuietPlies ||
                          state.occurrences >= 3;
    return is_drawn ? Status::kDrawn : Status::kPlaying;
  }

  State initial_;
};

// The last ply's moves are counted, and not made.
uint64_t perft(const Board& board, int depth) {  // NOLINT(misc-no-recursion)
  uint64_t count = 0;
  if (depth > 1) {
    std::vector<Move> moves;
    board.for_each_move([&](Move move) { moves.push_back(move); });
    for (const Move move : moves) count += perft(board.after(move), depth - 1);
    return count;
  }
  board.any_moves([&](int from, Squares targets) {
    count += static_cast<uint64_t>(std::popcount(targets)) * (board.promotes(from) ? 4 : 1);
    return false;
  });
  return count;
}

}  // namespace
}  // namespace pymcts::chess

namespace pymcts {

const GameTable& chess_table() { return kGameTable<chess::Chess>; }

uint64_t chess_perft(std::string_view fen, int depth) {
  const chess::Board board = chess::read_fen(fen).board;
  return depth > 0 ? chess::perft(board, depth) : 1;
}

std::vector<std::array<int, 3>> chess_moves() {
  std::vector<std::array<int, 3>> moves;
  moves.reserve(chess::kNumActions);
  for (const auto& [from, to, promotion] : chess::kNumbering.moves) {
    moves.push_back({from, to, static_cast<int>(promotion)});
  }
  return moves;
}

}  // namespace pymcts

#include "games/chess_text.h"

#include <algorithm>
#include <array>
#include <cctype>
#include <charconv>
#include <sstream>
#include <stdexcept>
#include <vector>

namespace pymcts::chess {
namespace {

constexpr std::string_view kLetters = "PNBRQKpnbrqk";  // by Piece, White's and then Black's

[[noreturn]] void refuse(const std::string& cause) {
  throw std::invalid_argument("this is no position in FEN: " + cause);
}

// Without any byte that could break a message's UTF-8.
std::string quoted(std::string_view given) {
  std::string text(given.substr(0, 40));
  std::ranges::replace_if(text, [](char c) { return c < ' ' || c > '~'; }, '?');
  return "'" + text + "'";
}

char letter_of(Piece piece) { return kLetters[static_cast<int>(piece)]; }
char file_name(int square) { return static_cast<char>('a' + square % 8); }
char rank_name(int square) { return static_cast<char>('1' + square / 8); }
char lower(char letter) { return static_cast<char>(letter | ('a' - 'A')); }

// As White sees it.
Board read_pieces(std::string_view text) {
  Board board;
  std::array<int, 2> kings{};
  int rank = 7, file = 0;
  for (const char c : text) {
    const size_t index = kLetters.find(c);
    if (c == '/' && file == 8 && rank > 0) {
      --rank, file = 0;
    } else if (c >= '1' && c <= '8') {
      file += c - '0';
    } else if (index != std::string_view::npos && file < 8) {
      const auto piece = static_cast<Piece>(index % kPieceKinds);
      board.put(piece, 8 * rank + file++, index < kPieceKinds);
      kings[index / kPieceKinds] += piece == Piece::kKing ? 1 : 0;
    } else if (c != '/' && index == std::string_view::npos) {
      refuse(quoted({&c, 1}) + " is no piece");
    } else {
      file = 9;
    }
    if (file > 8) break;
  }
  if (rank != 0 || file != 8) refuse("the board needs 8 ranks of 8 squares");
  if (kings != std::array{1, 1}) refuse("each side needs one king");
  if ((board.pawns & (kFirstRank | kLastRank)) != 0)
    refuse("a pawn stands on the first or last rank");
  return board;
}

Squares rooks_at_home(const Board& board) {
  return board.king < 8 ? board.all(Piece::kRook) & board.own & kFirstRank : 0;
}

// The mover's rook that K or Q names: the outermost on that side of the king. 0 if there is none.
Squares outermost_rook(const Board& board, bool on_kings_side) {
  const Squares left = bit(board.king) - 1,
                rooks = rooks_at_home(board) & (on_kings_side ? ~left : left);
  return on_kings_side ? std::bit_floor(rooks) : rooks & (~rooks + 1);
}

// Gives the mover the rights among `letters` that are in that case.
void read_castling(std::string_view letters, bool is_white, Board& board) {
  for (const char given : letters) {
    if ((given < 'a') != is_white) continue;
    const char c = lower(given);
    Squares rook = c >= 'a' && c <= 'h' ? bit(c - 'a') & rooks_at_home(board) : 0;
    if (c == 'k' || c == 'q') rook = outermost_rook(board, c == 'k');
    const Squares left = bit(board.king) - 1, side = (rook & left) != 0 ? left : ~left;
    if (rook == 0 || (board.castling & side) != 0) {
      refuse("the right to castle " + quoted({&given, 1}) + " has no rook and king of its own");
    }
    board.castling |= static_cast<uint8_t>(rook);
  }
}

// In capitals.
std::string write_castling(const Board& board) {
  std::string letters;
  for_each(board.castling, [&](int rook) {
    const bool on_kings_side = rook > board.king;
    const char side = on_kings_side ? 'K' : 'Q';
    const bool is_outermost = bit(rook) == outermost_rook(board, on_kings_side);
    letters.insert(0, 1, is_outermost ? side : static_cast<char>('A' + rook));
  });
  return letters;
}

void read_en_passant(std::string_view name, Position& position) {
  Board& board = position.board;
  const bool is_square = name.size() == 2 && name[0] >= 'a' && name[0] <= 'h';
  const int file = is_square ? name[0] - 'a' : 0;
  const bool has_leapt = (board.enemy & board.pawns & bit(32 + file)) != 0 &&
                         (board.occupied() & (bit(40 + file) | bit(48 + file))) == 0;
  if (!is_square || name[1] != rank_name(position.as_white(40)) || !has_leapt) {
    refuse("no pawn has just passed " + quoted(name));
  }
  board.allow_en_passant(file);
}

uint16_t read_counter(std::string_view text) {
  uint16_t number = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (error != std::errc() || end != text.data() + text.size() || number > 30'000) {
    refuse(quoted(text) + " is no count of moves from 0 to 30000");
  }
  return number;
}

// As much of the origin as tells the piece from others of its kind that could go there too.
std::string origin(const Position& position, Move move) {
  const Board& board = position.board;
  Squares rivals = 0;
  board.any_moves([&](int from, Squares targets) {
    if ((targets & bit(move.to)) != 0 && from != move.from) rivals |= bit(from);
    return false;
  });
  rivals &= board.all(board.at(move.from));
  const int from = position.as_white(move.from);
  if (rivals == 0) return "";
  if ((rivals & kReach[move.from].file) == 0) return {file_name(from)};
  if ((rivals & kReach[move.from].rank) == 0) return {rank_name(from)};
  return {file_name(from), rank_name(from)};
}

}  // namespace

char Position::letter(int square) const {
  const int at = as_white(square);
  if ((board.occupied() & bit(at)) == 0) return '.';
  const bool is_white = ((board.own & bit(at)) != 0) == (player == 0);
  return is_white ? letter_of(board.at(at)) : lower(letter_of(board.at(at)));
}

Position read_fen(std::string_view text) {
  std::vector<std::string> fields;
  std::istringstream words{std::string(text)};
  for (std::string word; fields.size() < 7 && words >> word;) fields.push_back(word);
  if (fields.size() < 4 || fields.size() > 6) {
    refuse("it needs the pieces, the mover, castling and en passant, and may add two counters");
  }
  if (fields[1] != "w" && fields[1] != "b")
    refuse("the mover must be w or b, not " + quoted(fields[1]));

  Position position{read_pieces(fields[0]), static_cast<uint8_t>(fields[1] == "b")};
  Board& board = position.board;
  for (const bool is_white : {true, false}) {
    if (fields[2] != "-") read_castling(fields[2], is_white, board);
    board = board.turned();
  }
  if (position.player == 1) board = board.turned();
  if (board.turned().is_in_check()) refuse("the side that is not to move is in check");
  if (fields[3] != "-") read_en_passant(fields[3], position);
  if (fields.size() > 4) position.quiet_plies = read_counter(fields[4]);
  if (fields.size() > 5) position.move_number = std::max<uint16_t>(read_counter(fields[5]), 1);
  return position;
}

std::string write_fen(const Position& position) {
  std::string text;
  for (int rank = 7; rank >= 0; --rank) {
    for (int file = 0; file < 8; ++file) {
      const char letter = position.letter(8 * rank + file);
      if (letter == '.' && file > 0 && text.back() <= '8') {
        ++text.back();
      } else {
        text += letter == '.' ? '1' : letter;
      }
    }
    text += rank > 0 ? '/' : ' ';
  }
  const Board &board = position.board, white = position.player == 0 ? board : board.turned();
  std::string castling = write_castling(white);
  for (const char letter : write_castling(white.turned())) castling += lower(letter);
  const int passed = position.as_white(first_of(board.passed_square()) % 64);
  return text + (position.player == 0 ? "w " : "b ") + (castling.empty() ? "-" : castling) + ' ' +
         (board.en_passant == 0 ? "-" : std::string{file_name(passed), rank_name(passed)}) + ' ' +
         std::to_string(position.quiet_plies) + ' ' + std::to_string(position.move_number);
}

std::string starting_fen(int number) {
  std::string white(8, '.');
  const auto put_in_gap = [&](char letter, int gap) {
    size_t at = white.find('.');
    while (gap-- > 0) at = white.find('.', at + 1);
    white[at] = letter;
  };
  white[2 * (number % 4) + 1] = white[2 * (number / 4 % 4)] = 'B';
  put_in_gap('Q', number / 16 % 6);
  int first = 0, second = number / 96;  // The ten pairs of the five gaps come in order.
  for (; second >= 4 - first; ++first) second -= 4 - first;
  put_in_gap('N', first);
  put_in_gap('N', first + second);
  for (const char letter : {'R', 'K', 'R'}) put_in_gap(letter, 0);
  std::string black = white;
  std::ranges::transform(black, black.begin(), lower);
  return black + "/pppppppp/8/8/8/8/PPPPPPPP/" + white + " w KQkq - 0 1";
}

std::string write_san(const Position& position, Move move) {
  const Board& board = position.board;
  const Piece piece = board.at(move.from);
  const int to = position.as_white(move.to);
  std::string text;
  if (board.castles(move)) {
    text = move.to > move.from ? "O-O" : "O-O-O";
  } else {
    if (piece != Piece::kPawn) text = letter_of(piece) + origin(position, move);
    if (piece == Piece::kPawn && board.captures(move)) text = file_name(move.from);
    if (board.captures(move)) text += 'x';
    text += {file_name(to), rank_name(to)};
    if (board.promotes(move.from)) text += {'=', letter_of(move.promotion)};
  }
  if (const Board next = board.after(move); next.is_in_check()) text += next.can_move() ? '+' : '#';
  return text;
}

}  // namespace pymcts::chess

// Chess as text: positions in FEN, and moves in SAN.
#pragma once

#include <string>
#include <string_view>

#include "games/chess_board.h"

namespace pymcts::chess {

// All that a FEN says.
struct Position {
  Board board;
  uint8_t player = 0;
  uint16_t quiet_plies = 0;  // since a capture or a pawn's move
  uint16_t move_number = 1;

  // Between the mover's view and White's, either way.
  int as_white(int square) const { return player == 0 ? square : flipped_square(square); }
  // The FEN's letter of the piece on a square as White sees it, or '.'.
  char letter(int square) const;
};

// The two counters may be missing. Castling may be in X-FEN or Shredder-FEN. Throws
// std::invalid_argument, with the cause, for a text that is no legal position.
Position read_fen(std::string_view text);
// In X-FEN, which is plain FEN wherever that can tell the rooks apart.
std::string write_fen(const Position& position);
// By Scharnagl's numbers, from 0 to 959. The usual position is 518.
std::string starting_fen(int number);

// Of a legal move.
std::string write_san(const Position& position, Move move);

}  // namespace pymcts::chess

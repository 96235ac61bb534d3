// Reads a position as PDN writes it: the mover, then each side's squares, with K for a king.
#pragma once

#include <sstream>
#include <stdexcept>
#include <string>
#include <vector>

#include "checkers_board.h"

namespace pymcts::checkers {

inline constexpr const char* kInitialFen =
    "W:Wa1,c1,e1,g1,b2,d2,f2,h2,a3,c3,e3,g3:Bb6,d6,f6,h6,a7,c7,e7,g7,b8,d8,f8,h8";

struct Setup {
  int player = 0;
  Board board;  // as White sees it
};

inline std::vector<std::string> split(const std::string& text, char separator) {
  std::vector<std::string> parts;
  std::istringstream stream(text);
  for (std::string part; std::getline(stream, part, separator);) parts.push_back(part);
  return parts;
}

inline void place(const std::string& piece, bool white, Board& board) {
  const bool king = piece.starts_with('K');
  const std::string name = piece.substr(king ? 1 : 0);
  int at = 0;
  while (at < 32 && square_name(at) != name) ++at;
  if (at == 32) throw std::invalid_argument("fen: '" + piece + "' is not on a dark square");
  if ((board.empty() & square(at)) == 0) {
    throw std::invalid_argument("fen: two pieces stand on " + name);
  }
  if (!king && rank_of(at) == (white ? 7 : 0)) {
    throw std::invalid_argument("fen: the piece on " + name + " must be a king, K" + name);
  }
  (white ? board.own : board.enemy) |= square(at);
  if (king) board.kings |= square(at);
}

inline Setup parse_fen(const std::string& fen) {
  const std::vector<std::string> fields = split(fen, ':');
  std::string letters;
  for (const std::string& field : fields) letters += field.empty() ? '?' : field[0];
  if (!(letters == "WWB" || letters == "BWB" || letters == "WBW" || letters == "BBW") ||
      fields[0].size() != 1) {
    throw std::invalid_argument("fen must look like W:WKd2,a3:Be5,f6, not '" + fen + "'");
  }
  Setup setup{.player = letters[0] == 'W' ? 0 : 1, .board = {}};
  for (const int side : {1, 2}) {
    for (const std::string& piece : split(fields[side].substr(1), ',')) {
      place(piece, letters[side] == 'W', setup.board);
    }
  }
  return setup;
}

}  // namespace pymcts::checkers

// A position as PDN writes it: the mover, then each side's squares, with K for a king. Within a
// chain of jumps, a last field has J, the jumping piece's square, and those of the captured pieces.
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
  Board board;     // as White sees it
  int chain = -1;  // the square whose piece must jump again
};

inline std::vector<std::string> split(const std::string& text, char separator) {
  std::vector<std::string> parts;
  std::istringstream stream(text);
  for (std::string part; std::getline(stream, part, separator);) parts.push_back(part);
  return parts;
}

inline int read_square(const std::string& name) {
  for (int at = 0; at < 32; ++at) {
    if (square_name(at) == name) return at;
  }
  throw std::invalid_argument("fen: '" + name + "' is not on a dark square");
}

inline int read_empty_square(const std::string& name, const Board& board) {
  const int at = read_square(name);
  if ((board.empty() & square(at)) == 0) {
    throw std::invalid_argument("fen: two pieces stand on " + name);
  }
  return at;
}

inline void place(const std::string& piece, bool white, Board& board) {
  const bool king = piece.starts_with('K');
  const std::string name = piece.substr(king ? 1 : 0);
  const int at = read_empty_square(name, board);
  if (!king && rank_of(at) == (white ? 7 : 0)) {
    throw std::invalid_argument("fen: the piece on " + name + " must be a king, K" + name);
  }
  (white ? board.own : board.enemy) |= square(at);
  if (king) board.kings |= square(at);
}

inline Setup parse_fen(const std::string& fen) {
  std::vector<std::string> fields = split(fen, ':'), chain;
  if (fields.size() == 4 && fields[3].size() > 1 && fields[3][0] == 'J') {
    chain = split(fields[3].substr(1), ',');
    fields.pop_back();
  }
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
  if (!chain.empty()) setup.chain = read_square(chain[0]);
  for (size_t i = 1; i < chain.size(); ++i) {
    setup.board.captured |= square(read_empty_square(chain[i], setup.board));
  }
  return setup;
}

inline std::string write_fen(const Setup& setup) {
  const Board& board = setup.board;
  const auto list = [&](Squares squares) {
    std::string names;
    for (; squares != 0; squares &= squares - 1) {
      const int at = std::countr_zero(squares);
      if (!names.empty()) names += ',';
      if ((board.kings & square(at)) != 0) names += 'K';
      names += square_name(at);
    }
    return names;
  };
  std::string fen = setup.player == 0 ? "W" : "B";
  fen += ":W" + list(board.own) + ":B" + list(board.enemy);
  if (setup.chain >= 0) fen += ":J" + square_name(setup.chain) + ',' + list(board.captured);
  return fen;
}

}  // namespace pymcts::checkers

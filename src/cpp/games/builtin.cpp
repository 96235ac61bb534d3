#include "games/builtin.h"

#include <stdexcept>

namespace pymcts {

const GameTable& builtin_table(const std::string& name, const Options& options) {
  if (name == "tictactoe") return tictactoe_table();
  if (name == "connect4") return connect4_table();
  if (name == "gomoku") return gomoku_table(options);
  if (name == "othello") return othello_table();
  if (name == "go") return go_table(options);
  if (name == "checkers") return checkers_table();
  if (name == "chess") return chess_table();
  throw std::invalid_argument("there is no built-in game '" + name + "'");
}

}  // namespace pymcts

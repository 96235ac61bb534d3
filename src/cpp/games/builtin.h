#pragma once

#include <array>
#include <string>
#include <string_view>

#include "pymcts/options.h"
#include "pymcts/table.h"

namespace pymcts {

const GameTable& tictactoe_table();
const GameTable& connect4_table();
const GameTable& gomoku_table(Options options);  // the size of a state follows the board's
const GameTable& othello_table();
const GameTable& checkers_table();
const GameTable& go_table(Options options);  // likewise

inline constexpr std::array<std::string_view, 6> kBuiltinGames{"tictactoe", "connect4", "gomoku",
                                                               "othello",   "checkers", "go"};

const GameTable& builtin_table(const std::string& name, const Options& options);

}  // namespace pymcts

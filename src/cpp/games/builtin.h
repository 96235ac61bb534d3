#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "pymcts/options.h"
#include "pymcts/table.h"

namespace pymcts {

const GameTable& tictactoe_table();
const GameTable& connect4_table();
const GameTable& gomoku_table(Options options);  // the size of a state follows the board's
const GameTable& othello_table();
const GameTable& checkers_table();
const GameTable& chess_table();
const GameTable& go_table(Options options);  // likewise

// Plays a board of Go out at random, leaving seki alone, and gives each playout's final areas in
// turn. Both have a signed byte for each point: 1 for the mover, -1 for the other, 0 for neither.
std::string go_owners(int size, std::string_view board, int playouts, uint64_t seed);

// How many lines of so many plies lead on from a position of chess, whatever the rules of draws.
uint64_t chess_perft(std::string_view fen, int depth);
// For each action, as its mover sees the board: two squares, and a `Piece` for a promotion.
std::vector<std::array<int, 3>> chess_moves();

inline constexpr std::array<std::string_view, 7> kBuiltinGames{
    "tictactoe", "connect4", "gomoku", "othello", "checkers", "go", "chess"};

const GameTable& builtin_table(const std::string& name, const Options& options);

}  // namespace pymcts

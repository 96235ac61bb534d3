// Which squares each chess piece attacks. Square 8 * rank + file is a bit, with a1 the lowest.
#pragma once

#include <array>
#include <bit>
#include <cstdint>

namespace pymcts::chess {

using Squares = uint64_t;

inline constexpr Squares kFileA = 0x0101010101010101, kFileH = kFileA << 7;
inline constexpr Squares kFirstRank = 0xff, kLastRank = kFirstRank << 56;

constexpr Squares bit(int square) { return Squares{1} << square; }
constexpr int first_of(Squares squares) { return std::countr_zero(squares); }
constexpr bool has_several(Squares squares) { return (squares & (squares - 1)) != 0; }

template <class Visit>
constexpr void for_each(Squares squares, Visit visit) {
  for (; squares != 0; squares &= squares - 1) visit(first_of(squares));
}

// With the ranks in the opposite order. Compilers make one instruction of it.
constexpr Squares flipped(Squares x) {
  x = std::rotl(x, 32);
  x = (x >> 16 & 0x0000ffff0000ffff) | (x & 0x0000ffff0000ffff) << 16;
  return (x >> 8 & 0x00ff00ff00ff00ff) | (x & 0x00ff00ff00ff00ff) << 8;
}
constexpr int flipped_square(int square) { return square ^ 56; }

// Where up to `steps` steps of (up, right) lead from a square, on an empty board.
constexpr Squares ray(int square, int up, int right, int steps = 7) {
  Squares found = 0;
  for (int rank = square / 8 + up, file = square % 8 + right;
       steps-- > 0 && rank >= 0 && rank < 8 && file >= 0 && file < 8; rank += up, file += right) {
    found |= bit(8 * rank + file);
  }
  return found;
}

// What a square reaches on an empty board. No line includes the square itself.
struct Reach {
  Squares knight, king, file, rank, diagonal, antidiagonal;

  constexpr Squares straight() const { return file | rank; }
  constexpr Squares slanted() const { return diagonal | antidiagonal; }
};

inline constexpr auto kReach = [] {
  std::array<Reach, 64> table{};
  for (int square = 0; square < 64; ++square) {
    const auto both_ways = [=](int up, int right, int steps = 7) {
      return ray(square, up, right, steps) | ray(square, -up, -right, steps);
    };
    table[square] = {
        both_ways(1, 2, 1) | both_ways(2, 1, 1) | both_ways(1, -2, 1) | both_ways(2, -1, 1),
        both_ways(1, 0, 1) | both_ways(0, 1, 1) | both_ways(1, 1, 1) | both_ways(1, -1, 1),
        both_ways(1, 0),
        both_ways(0, 1),
        both_ways(1, 1),
        both_ways(1, -1)};
  }
  return table;
}();

// A rook's attacks along its rank, by its file and by the pieces on the six inner files.
inline constexpr auto kRankAttacks = [] {
  std::array<std::array<uint8_t, 64>, 8> table{};
  for (int file = 0; file < 8; ++file) {
    for (int inner = 0; inner < 64; ++inner) {
      for (const int step : {-1, 1}) {
        for (int to = file + step; to >= 0 && to < 8; to += step) {
          table[file][inner] |= static_cast<uint8_t>(1 << to);
          if ((inner << 1 >> to & 1) != 0) break;
        }
      }
    }
  }
  return table;
}();

// Along a line that has one square on each rank. A subtraction borrows up to the first piece above
// the square, and on the flipped board up to the first below it (Hyperbola Quintessence).
constexpr Squares slide(int square, Squares line, Squares occupied) {
  const Squares pieces = occupied & line;
  return ((pieces - bit(square)) ^ flipped(flipped(pieces) - bit(flipped_square(square)))) & line;
}

constexpr Squares bishop_attacks(int square, Squares occupied) {
  const Reach& reach = kReach[square];
  return slide(square, reach.diagonal, occupied) | slide(square, reach.antidiagonal, occupied);
}

constexpr Squares rook_attacks(int square, Squares occupied) {
  const int start = square & 56;
  const Squares along_rank = kRankAttacks[square % 8][occupied >> (start + 1) & 63];
  return slide(square, kReach[square].file, occupied) | along_rank << start;
}

constexpr Squares attacks_upwards(Squares pawns) {
  return (pawns & ~kFileA) << 7 | (pawns & ~kFileH) << 9;
}
constexpr Squares attacks_downwards(Squares pawns) {
  return (pawns & ~kFileA) >> 9 | (pawns & ~kFileH) >> 7;
}

// The line from `a` through `b`, both ways and without `a`. Empty if they share none.
constexpr Squares line_through(int a, int b) {
  const Reach& reach = kReach[a];
  for (const Squares line : {reach.file, reach.rank, reach.diagonal, reach.antidiagonal}) {
    if ((line & bit(b)) != 0) return line;
  }
  return 0;
}

// Without the two themselves.
constexpr Squares between(int a, int b) {
  const Squares span = (bit(a) - 1) ^ (bit(b) - 1);
  return line_through(a, b) & span & ~bit(b);
}

}  // namespace pymcts::chess

// The 32 dark squares of a checkers board as bits: square (8 * rank + file) / 2, with a1 as 0.
#pragma once

#include <array>
#include <bit>
#include <cstdint>
#include <string>

namespace pymcts::checkers {

using Squares = uint32_t;

inline constexpr Squares kFarRank = 0xf0000000;

constexpr Squares square(int at) { return Squares{1} << at; }
constexpr int square_at(int file, int rank) { return (8 * rank + file) / 2; }
constexpr int rank_of(int at) { return at / 4; }
constexpr int file_of(int at) { return 2 * (at % 4) + rank_of(at) % 2; }
constexpr bool is_dark(int file, int rank) { return (file + rank) % 2 == 0; }

inline std::string square_name(int at) {
  return {static_cast<char>('a' + file_of(at)), static_cast<char>('1' + rank_of(at))};
}

// Directions 0 to 3 change (file, rank) by (+,+), (+,-), (-,-) and (-,+).
constexpr int opposite(int direction) { return direction ^ 2; }
constexpr bool is_forward(int direction) { return direction == 0 || direction == 3; }

// Moves every square one step; those that leave the board vanish.
constexpr Squares step(Squares squares, int direction) {
  constexpr Squares kEvenRanks = 0x0f0f0f0f, kFileA = 0x01010101, kFileH = 0x80808080;
  const Squares even = squares & kEvenRanks, odd = squares & ~kEvenRanks;
  switch (direction) {
    case 0:
      return even << 4 | (odd & ~kFileH) << 5;
    case 1:
      return even >> 4 | (odd & ~kFileH) >> 3;
    case 2:
      return (even & ~kFileA) >> 5 | odd >> 4;
    default:
      return (even & ~kFileA) << 3 | odd << 4;
  }
}

// `squares`, and all that they reach through `empty`.
constexpr Squares slide(Squares squares, int direction, Squares empty) {
  for (Squares front = squares; front != 0; squares |= front) {
    front = step(front, direction) & empty;
  }
  return squares;
}

// The two ends of every move that a king can make. There are few enough to number in a byte.
inline constexpr auto kSlides = [] {
  std::array<Squares, 140> slides{};
  int count = 0;
  for (int from = 0; from < 32; ++from) {
    for (const int direction : {0, 3}) {
      for (Squares to = step(square(from), direction); to != 0; to = step(to, direction)) {
        slides[count++] = square(from) | to;
      }
    }
  }
  return slides;
}();

// The index in kSlides.
inline uint8_t slide_number(Squares from, Squares to) {
  static constexpr auto kNumbers = [] {
    std::array<std::array<uint8_t, 32>, 32> numbers{};
    for (size_t i = 0; i < kSlides.size(); ++i) {
      numbers[std::countr_zero(kSlides[i])][std::countl_zero(kSlides[i])] = static_cast<uint8_t>(i);
    }
    return numbers;
  }();
  return kNumbers[std::countr_zero(from | to)][std::countl_zero(from | to)];
}

// As the mover sees it: `own` men move towards kFarRank.
struct Board {
  Squares own = 0, enemy = 0;
  Squares kings = 0;     // of both sides
  Squares captured = 0;  // in this chain; they block the way until it ends

  Squares empty() const { return ~(own | enemy | captured); }

  bool can_step() const {
    const Squares ahead = step(own, 0) | step(own, 3);
    return ((ahead | step(own & kings, 1) | step(own & kings, 2)) & empty()) != 0;
  }

  bool can_jump(Squares pieces) const {
    Squares landings = 0;
    for (int direction = 0; direction < 4; ++direction) {
      const Squares reach = pieces | slide(pieces & kings, direction, empty());
      landings |= step(step(reach, direction) & enemy, direction);
    }
    return (landings & empty()) != 0;
  }

  // A man is crowned on arrival, even in the middle of a chain.
  Board moved(Squares from, Squares to, Squares victim) const {
    const Squares crown = (kings & from) != 0 ? to : to & kFarRank;
    return {own ^ from ^ to, enemy ^ victim, (kings & ~(from | victim)) | crown, captured | victim};
  }

  // As the other side sees it.
  Board turned() const {
    return {reversed(enemy), reversed(own), reversed(kings), reversed(captured)};
  }

 private:
  static Squares reversed(Squares bits) {
    bits = (bits & 0x55555555) << 1 | (bits >> 1 & 0x55555555);
    bits = (bits & 0x33333333) << 2 | (bits >> 2 & 0x33333333);
    bits = (bits & 0x0f0f0f0f) << 4 | (bits >> 4 & 0x0f0f0f0f);
    return std::rotl(bits & 0xff00ff00, 8) | std::rotr(bits & 0x00ff00ff, 8);
  }
};

}  // namespace pymcts::checkers

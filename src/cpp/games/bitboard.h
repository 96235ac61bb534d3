#pragma once

#include <array>
#include <bit>
#include <cstdint>

namespace pymcts {

// A set of cells, for a board that needs more than one word.
template <int kWords>
struct Bitboard {
  std::array<uint64_t, kWords> words{};

  static Bitboard of(int cell) {
    Bitboard set;
    for (int i = 0; i < kWords; ++i) set.words[i] = i == cell / 64 ? uint64_t{1} << cell % 64 : 0;
    return set;
  }

  bool has(int cell) const { return (words[cell / 64] >> cell % 64 & 1) != 0; }
  bool any() const {
    uint64_t all = 0;
    for (const uint64_t word : words) all |= word;
    return all != 0;
  }
  int count() const {
    int total = 0;
    for (const uint64_t word : words) total += std::popcount(word);
    return total;
  }
  // The lowest cell of a set that is not empty.
  int first() const {
    int i = 0;
    while (i + 1 < kWords && words[i] == 0) ++i;
    return 64 * i + std::countr_zero(words[i]);
  }
  template <class Use>
  void for_each(Use use) const {
    for (int i = 0; i < kWords; ++i) {
      for (uint64_t bits = words[i]; bits != 0; bits &= bits - 1) {
        use(64 * i + std::countr_zero(bits));
      }
    }
  }

  friend bool operator==(const Bitboard& a, const Bitboard& b) {
    uint64_t difference = 0;
    for (int i = 0; i < kWords; ++i) difference |= a.words[i] ^ b.words[i];
    return difference == 0;
  }
  friend Bitboard operator|(Bitboard a, const Bitboard& b) {
    for (int i = 0; i < kWords; ++i) a.words[i] |= b.words[i];
    return a;
  }
  friend Bitboard operator&(Bitboard a, const Bitboard& b) {
    for (int i = 0; i < kWords; ++i) a.words[i] &= b.words[i];
    return a;
  }
  // The cells of `a` that are not in `b`.
  friend Bitboard operator-(Bitboard a, const Bitboard& b) {
    for (int i = 0; i < kWords; ++i) a.words[i] &= ~b.words[i];
    return a;
  }
  // A shift is by 1 to 63 cells.
  friend Bitboard operator<<(Bitboard a, int by) {
    for (int i = kWords - 1; i > 0; --i)
      a.words[i] = a.words[i] << by | a.words[i - 1] >> (64 - by);
    a.words[0] <<= by;
    return a;
  }
  friend Bitboard operator>>(Bitboard a, int by) {
    for (int i = 0; i + 1 < kWords; ++i)
      a.words[i] = a.words[i] >> by | a.words[i + 1] << (64 - by);
    a.words[kWords - 1] >>= by;
    return a;
  }
};

}  // namespace pymcts

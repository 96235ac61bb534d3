// The hot loops over a node's moves, a reply and an observation. They use AVX2 or AVX-512 where
// the processor has it, and give the same bits with and without.
#pragma once

#include <algorithm>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <span>

namespace pymcts {

// What selection reads of a tried move: it scores `value + exploration * weight`.
struct Score {
  float value;
  float weight;
};

struct Best {
  int index;
  float score;
};

// Up to this many, a plain loop beats a call of the vector code.
inline constexpr size_t kFewMoves = 12;

Best best_of_many(std::span<const Score> scores, float exploration);

// The first highest score. `scores` is not empty.
inline Best best_score(std::span<const Score> scores, float exploration) {
  if (scores.size() > kFewMoves) return best_of_many(scores, exploration);
  Best best{0, scores[0].value + exploration * scores[0].weight};
  for (size_t i = 1; i < scores.size(); ++i) {
    const float score = scores[i].value + exploration * scores[i].weight;
    best.index = score > best.score ? static_cast<int>(i) : best.index;
    best.score = score > best.score ? score : best.score;
  }
  return best;
}

int largest_unsigned_of_many(std::span<const float> numbers);

// The first largest of the numbers whose sign bit is clear, or -1.
inline int largest_unsigned(std::span<const float> numbers) {
  if (numbers.size() > kFewMoves) return largest_unsigned_of_many(numbers);
  int32_t top = -1;
  int first = -1;
  for (size_t i = 0; i < numbers.size(); ++i) {
    const auto bits = std::bit_cast<int32_t>(numbers[i]);
    first = bits > top ? static_cast<int>(i) : first;
    top = std::max(top, bits);
  }
  return first;
}

inline constexpr size_t kLanes = 8;

// How much room `softmax` needs for `count` logits.
constexpr size_t padded(size_t count) { return (count + kLanes - 1) / kLanes * kLanes; }

// Turns logits into probabilities in place. Their padding must hold minus infinity. False if every
// logit does too.
bool softmax(float* logits, size_t count);

// Whether no number is NaN or plus infinity.
bool all_below_infinity(std::span<const float> numbers);

// Writes each number as a byte. False unless all are whole numbers from 0 to 255.
bool narrow_to_bytes(std::span<const float> numbers, uint8_t* out);

// Writes the first `count` bits of `words` as numbers.
void spread_bits(const uint64_t* words, size_t count, float* out);
void spread_bits(const uint64_t* words, size_t count, uint8_t* out);

}  // namespace pymcts

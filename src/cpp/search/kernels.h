// The loops over all the moves of a node. They use AVX2 where the processor has it, and give the
// same bits with and without.
#pragma once

#include <cstddef>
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

Best best_of_many(std::span<const Score> scores, float exploration);

// The first highest score. `scores` is not empty.
inline Best best_score(std::span<const Score> scores, float exploration) {
  if (scores.size() > 12) return best_of_many(scores, exploration);
  Best best{0, scores[0].value + exploration * scores[0].weight};
  for (size_t i = 1; i < scores.size(); ++i) {
    const float score = scores[i].value + exploration * scores[i].weight;
    best.index = score > best.score ? static_cast<int>(i) : best.index;
    best.score = score > best.score ? score : best.score;
  }
  return best;
}

// The first largest of the numbers whose sign bit is clear, or -1.
int largest_unsigned(std::span<const float> numbers);

// How much room `softmax` needs for `count` logits.
constexpr size_t padded(size_t count) { return (count + 7) / 8 * 8; }

// Turns logits into probabilities in place. False if every logit is minus infinity.
bool softmax(float* logits, size_t count);

// Whether no number is NaN or plus infinity.
bool all_below_infinity(std::span<const float> numbers);

}  // namespace pymcts

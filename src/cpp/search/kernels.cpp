#include "search/kernels.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>
#include <limits>

// The loader picks a clone before a sanitizer's runtime has started, so those builds have none.
#if defined(__x86_64__) && defined(__GLIBC__) && !defined(__clang__) && !defined(PYMCTS_SANITIZE)
#define PYMCTS_WIDE __attribute__((target_clones("avx2", "default")))
#else
#define PYMCTS_WIDE
#endif

namespace pymcts {
namespace {

constexpr float kInfinity = std::numeric_limits<float>::infinity();

// Maps floats to integers of the same order, and back. A compiler may not vectorise a maximum of
// floats, for fear of NaN, but will one of integers.
constexpr int32_t flip_negative(int32_t bits) { return bits ^ ((bits >> 31) & 0x7fffffff); }
constexpr int32_t ordered(float x) { return flip_negative(std::bit_cast<int32_t>(x)); }
constexpr float unordered(int32_t key) { return std::bit_cast<float>(flip_negative(key)); }

// The largest `key(i)` and the first i that has it, in two loops without branches.
template <class Key>
[[gnu::always_inline]] inline std::array<int32_t, 2> first_maximum(int count, Key key) {
  int32_t top = std::numeric_limits<int32_t>::min();
  for (int i = 0; i < count; ++i) top = std::max(top, key(i));
  int32_t first = count;
  for (int i = 0; i < count; ++i) first = std::min(first, i | (key(i) == top ? 0 : 1 << 20));
  return {top, first};
}

// e^x for x <= 0, to about one unit in the last place: 2^n times a Taylor series of the rest.
[[gnu::always_inline]] inline float exp_negative(float x) {
  constexpr float kRound = 0x1.8p23F;  // adding it leaves the nearest integer in the low bits
  const float shifted = x * 1.44269504F + kRound;
  const float n = shifted - kRound;
  const float r = x - n * 0.693359375F + n * 2.12194440e-4F;  // ln 2 in two parts
  float series = 1.F / 5040;
  for (const float term : {1.F / 720, 1.F / 120, 1.F / 24, 1.F / 6, 0.5F, 1.F, 1.F}) {
    series = series * r + term;
  }
  const uint32_t bits = std::bit_cast<uint32_t>(series) + (std::bit_cast<uint32_t>(shifted) << 23);
  // Cut off well above the denormal numbers, which are slow.
  return std::bit_cast<float>(bits & (x > -69.F ? ~0U : 0U));
}

}  // namespace

PYMCTS_WIDE Best best_of_many(std::span<const Score> scores, float exploration) {
  const auto [top, first] = first_maximum(static_cast<int>(scores.size()), [&](int i) {
    return ordered(scores[i].value + exploration * scores[i].weight);
  });
  return {first, unordered(top)};
}

PYMCTS_WIDE int largest_unsigned_of_many(std::span<const float> numbers) {
  const auto [top, first] = first_maximum(
      static_cast<int>(numbers.size()), [&](int i) { return std::bit_cast<int32_t>(numbers[i]); });
  return top < 0 ? -1 : first;
}

PYMCTS_WIDE bool softmax(float* logits, size_t count) {
  const size_t size = padded(count);
  std::fill(logits + count, logits + size, -kInfinity);
  int32_t top = ordered(-kInfinity);
  for (size_t i = 0; i < size; ++i) top = std::max(top, ordered(logits[i]));
  const float largest = unordered(top);
  if (largest == -kInfinity) return false;

  for (size_t i = 0; i < size; ++i) logits[i] = exp_negative(logits[i] - largest);
  std::array<float, 8> lanes{};
  for (size_t i = 0; i < size; i += 8) {
    for (size_t lane = 0; lane < 8; ++lane) lanes[lane] += logits[i + lane];
  }
  const float scale = 1 / (((lanes[0] + lanes[4]) + (lanes[2] + lanes[6])) +
                           ((lanes[1] + lanes[5]) + (lanes[3] + lanes[7])));
  for (size_t i = 0; i < size; ++i) logits[i] *= scale;
  return true;
}

PYMCTS_WIDE bool all_below_infinity(std::span<const float> numbers) {
  int faults = 0;
  for (const float number : numbers) faults |= number < kInfinity ? 0 : 1;
  return faults == 0;
}

PYMCTS_WIDE bool narrow_to_bytes(std::span<const float> numbers, uint8_t* __restrict out) {
  constexpr float kRound = 0x1p23F;  // adding it leaves the nearest integer in the low bits
  int faults = 0;
  for (size_t i = 0; i < numbers.size(); ++i) {
    const auto low = static_cast<int32_t>(std::bit_cast<uint32_t>(numbers[i] + kRound) & 0xff);
    out[i] = static_cast<uint8_t>(low);
    faults |= static_cast<float>(low) == numbers[i] ? 0 : 1;
  }
  return faults == 0;
}

}  // namespace pymcts

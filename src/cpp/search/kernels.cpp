#include "search/kernels.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>
#include <cstring>
#include <limits>

// The loader picks a clone before a sanitizer's runtime has started, so those builds have none.
#if defined(__x86_64__) && defined(__GLIBC__) && !defined(__clang__) && !defined(PYMCTS_SANITIZE)
#define PYMCTS_WIDE __attribute__((target_clones("avx512f", "avx2", "default")))
#else
#define PYMCTS_WIDE
#endif

// A short loop that the compiler unrolls first is often not vectorised.
#ifdef __GNUC__
#define PYMCTS_KEEP_LOOP _Pragma("GCC unroll 1")
#else
#define PYMCTS_KEEP_LOOP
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
  const float square = r * r;  // Estrin's scheme, whose steps need not wait for each other
  const float low = (1.F / 6 * r + 0.5F) * square + r;
  const float high = (1.F / 5040 * r + 1.F / 720) * square + (1.F / 120 * r + 1.F / 24);
  const float series = 1 + (low + high * (square * square));
  const uint32_t bits = std::bit_cast<uint32_t>(series) + (std::bit_cast<uint32_t>(shifted) << 23);
  // Cut off well above the denormal numbers, which are slow.
  return std::bit_cast<float>(bits & (x > -69.F ? ~0U : 0U));
}

[[gnu::always_inline]] inline bool softmax_of(float* logits, size_t size) {
  int32_t top = ordered(-kInfinity);
  PYMCTS_KEEP_LOOP
  for (size_t i = 0; i < size; ++i) top = std::max(top, ordered(logits[i]));
  const float largest = unordered(top);
  if (largest == -kInfinity) return false;

  PYMCTS_KEEP_LOOP
  for (size_t i = 0; i < size; ++i) logits[i] = exp_negative(logits[i] - largest);
  std::array<float, kLanes> lanes{};
  for (size_t i = 0; i < size; i += kLanes) {
    PYMCTS_KEEP_LOOP
    for (size_t lane = 0; lane < kLanes; ++lane) lanes[lane] += logits[i + lane];
  }
  const float scale = 1 / (((lanes[0] + lanes[4]) + (lanes[2] + lanes[6])) +
                           ((lanes[1] + lanes[5]) + (lanes[3] + lanes[7])));
  PYMCTS_KEEP_LOOP
  for (size_t i = 0; i < size; ++i) logits[i] *= scale;
  return true;
}

// The eight numbers of each byte.
template <class Number>
alignas(64) constexpr auto kSpreadBytes = [] {
  std::array<std::array<Number, 8>, 256> table{};
  for (int i = 0; i < 8 * 256; ++i) table[i / 8][i % 8] = static_cast<Number>(i / 8 >> i % 8 & 1);
  return table;
}();

template <class Number>
[[gnu::always_inline]] inline void spread(const uint64_t* words, size_t count,
                                          Number* __restrict out) {
  const auto eight = [](uint64_t bits, Number* to) {
    std::memcpy(to, kSpreadBytes<Number>[bits & 255].data(), 8 * sizeof(Number));
  };
  for (; count >= 64; count -= 64, out += 64, ++words) {
    for (int at = 0; at < 64; at += 8) eight(*words >> at, out + at);
  }
  size_t at = 0;
  for (; at + 8 <= count; at += 8) eight(*words >> at, out + at);
  if (count > 8) return eight(*words >> (count - 8), out + count - 8);  // It may overlap the last.
  for (; at < count; ++at) out[at] = static_cast<Number>(*words >> at & 1);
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
  return count <= kLanes ? softmax_of(logits, kLanes) : softmax_of(logits, padded(count));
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

PYMCTS_WIDE void spread_bits(const uint64_t* words, size_t count, float* out) {
  spread(words, count, out);
}
void spread_bits(const uint64_t* words, size_t count, uint8_t* out) { spread(words, count, out); }

}  // namespace pymcts

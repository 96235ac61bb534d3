#pragma once

#include <cstdint>

namespace pymcts {

// Folds the 128-bit product into 64 bits: the mixing step of the generator and of every hash.
constexpr uint64_t mix(uint64_t a, uint64_t b) {
#ifdef __SIZEOF_INT128__
  const __uint128_t product = static_cast<__uint128_t>(a) * b;
  return static_cast<uint64_t>(product) ^ static_cast<uint64_t>(product >> 64);
#else
  const uint64_t a_low = a & 0xffffffff, b_low = b & 0xffffffff;
  const uint64_t first = (a >> 32) * b_low + (a_low * b_low >> 32);
  const uint64_t second = a_low * (b >> 32) + (first & 0xffffffff);
  return (a * b) ^ ((a >> 32) * (b >> 32) + (first >> 32) + (second >> 32));
#endif
}

// Wang Yi's wyrand. Unlike the distributions of <random>, it draws the same on every platform.
class Random {
 public:
  // Each `stream` of one seed is a sequence of its own.
  explicit Random(uint64_t seed = 0, uint64_t stream = 0) : state_(seed) {
    state_ = next() + stream;
    state_ = next();
  }

  uint64_t next() {
    state_ += kStep;
    return mix(state_, state_ ^ 0x8bb84b93962eacc9);
  }
  // Uniform over 0 .. count - 1.
  int below(int count) {
    return static_cast<int>((next() >> 32) * static_cast<uint64_t>(count) >> 32);
  }
  // Uniform over (0, 1), so its logarithm is finite.
  double uniform() { return (static_cast<double>(next() >> 12) + 0.5) * 0x1p-52; }
  // Whether this is `earlier` after exactly `count` calls of the functions above.
  bool follows(Random earlier, uint64_t count) const {
    return state_ == earlier.state_ + count * kStep;
  }

 private:
  static constexpr uint64_t kStep = 0x2d358dccaa6c78a5;

  uint64_t state_;
};

}  // namespace pymcts

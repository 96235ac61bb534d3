// The activation functions and their slopes, on vectors. Each keeps NaN, and is within a few
// roundings of torch's. Only kernels.cpp includes this file.
#pragma once

#include "backends/native/vector.h"

namespace pymcts::native::PYMCTS_INSTRUCTIONS {

using Integers [[gnu::vector_size(sizeof(Vector))]] = int32_t;

inline constexpr float kInfinity = __builtin_inff();

inline Vector filled(float number) { return Vector{} + number; }

inline Vector clamp(Vector x, float low, float high) {
  x = x < low ? filled(low) : x;
  return x > high ? filled(high) : x;
}

// e^x is power * (1 + rest), where `power` is a power of two and `rest` is small.
struct Exponential {
  static constexpr float kLeast = -87, kMost = 88;  // beyond which a float cannot hold `power`

  explicit Exponential(Vector x) {
    constexpr float kRounder = 12582912;  // 1.5 * 2^23, whose last bit is worth 1
    x = clamp(x, kLeast, kMost);
    const Vector rounded = x * 1.44269504F + kRounder, whole = rounded - kRounder;
    const Vector r = (x - whole * 0.693359375F) + whole * 2.12194440e-4F;  // x - whole * ln 2
    Vector series = filled(1.F / 5040);
    for (const float factorial : {720.F, 120.F, 24.F, 6.F, 2.F})
      series = series * r + 1 / factorial;
    rest = r + r * r * series;
    power = __builtin_bit_cast(Vector, ((__builtin_bit_cast(Integers, rounded) + 127) & 255) << 23);
  }

  Vector power;
  Vector rest;
};

inline Vector exp(Vector x) {
  const Exponential e(x);
  const Vector finite = x < Exponential::kLeast ? Vector{} : e.power * (e.rest + 1);
  return x > Exponential::kMost ? filled(kInfinity) : finite;
}

// e^x - 1, without losing the digits of a small result.
inline Vector expm1(Vector x) {
  const Exponential e(x);
  return e.power * e.rest + (e.power - 1);
}

inline Vector sigmoid(Vector x) { return 1 / (1 + exp(-x)); }

inline Vector tanh(Vector x) {
  const Vector grown = expm1(2 * x);
  return grown / (grown + 2);
}

// The normal distribution's, by formula 7.1.26 of Abramowitz and Stegun.
inline Vector cumulative_normal(Vector x) {
  const Vector t = 1 / (1 + 0.3275911F * 0.70710678F * (x < 0 ? -x : x));
  Vector series = filled(1.061405429F);
  for (const float a : {-1.453152027F, 1.421413741F, -0.284496736F, 0.254829592F}) {
    series = series * t + a;
  }
  const Vector tail = 0.5F * t * series * exp(-0.5F * x * x);
  return x < 0 ? tail : 1 - tail;
}

// tanh(log(1 + e^x)), which is 1 in a float from about x = 9.
inline Vector tanh_of_softplus(Vector x) {
  const Vector e = exp(clamp(x, -kInfinity, 20)), grown = e * (e + 2);
  return grown / (grown + 2);
}

// Calls `visit(function, its slope)`.
template <class Visit>
void with_function(const LayerSpec& layer, Visit visit) {
  const float low = layer.low, high = layer.high;
  const Vector one = filled(1);
  const auto bell = [](Vector x) { return sigmoid(x) * sigmoid(-x); };  // the sigmoid's slope
  switch (layer.function) {
    case Function::kIdentity:
      return visit([](Vector x) { return x; }, [=](Vector) { return one; });
    case Function::kClamp:
      return visit([=](Vector x) { return clamp(x, low, high); },
                   [=](Vector x) { return ((x > low) & (x < high)) ? one : Vector{}; });
    case Function::kLeakyRelu:
      return visit([=](Vector x) { return x > 0 ? x : low * x; },
                   [=](Vector x) { return x > 0 ? one : filled(low); });
    case Function::kElu:
      return visit([=](Vector x) { return x > 0 ? x : low * expm1(x); },
                   [=](Vector x) { return x > 0 ? one : low * exp(x); });
    case Function::kTanh:
      return visit([](Vector x) { return tanh(x); }, [=](Vector x) { return 4 * bell(2 * x); });
    case Function::kSigmoid:
      return visit([](Vector x) { return sigmoid(x); }, bell);
    case Function::kSilu:
      return visit([](Vector x) { return x * sigmoid(x); },
                   [=](Vector x) { return sigmoid(x) + x * bell(x); });
    case Function::kGelu:
      return visit(
          [](Vector x) { return x * cumulative_normal(x); },
          [](Vector x) { return cumulative_normal(x) + x * 0.39894228F * exp(-0.5F * x * x); });
    case Function::kGeluByTanh: {
      constexpr float kLinear = 1.59576912F, kCubic = 0.044715F * kLinear;
      const auto inner = [](Vector x) { return x * (kLinear + kCubic * x * x); };
      return visit([=](Vector x) { return x * sigmoid(inner(x)); },
                   [=](Vector x) {
                     return sigmoid(inner(x)) + x * bell(inner(x)) * (kLinear + 3 * kCubic * x * x);
                   });
    }
    case Function::kMish:
      return visit([](Vector x) { return x * tanh_of_softplus(x); },
                   [](Vector x) {
                     const Vector t = tanh_of_softplus(x);
                     return t + x * (1 - t * t) * sigmoid(x);
                   });
    case Function::kExp:
      return visit([](Vector x) { return exp(x); }, [](Vector x) { return exp(x); });
  }
}

}  // namespace pymcts::native::PYMCTS_INSTRUCTIONS

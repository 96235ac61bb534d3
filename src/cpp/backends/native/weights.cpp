#include "backends/native/weights.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>

namespace pymcts::native {
namespace {

using Kind = Layer::Kind;

constexpr int kTaps = 9;  // of a 3 x 3 kernel

int taps(const Layer& layer) { return layer.kind == Kind::kConvolution ? kTaps : 1; }

size_t matrix_size(const Layer& layer) {
  return static_cast<size_t>(layer.from.stride()) * layer.to.stride();
}

Shape bias_shape(const Layer& layer) {
  return layer.kind == Kind::kAffine ? layer.to : Shape{layer.to.channels};
}

// Calls `visit(index in torch's layout, output, input, tap)`. It takes a few outputs at a time, so
// that both a matrix and its transpose are gone through in whole cache lines.
template <class Visit>
void for_each_weight(const Layer& layer, Visit visit) {
  const size_t inputs = layer.from.channels, outputs = layer.to.channels, count = taps(layer);
  for (size_t first = 0; first < outputs; first += kPadding) {
    const size_t end = std::min(first + kPadding, outputs);
    for (size_t input = 0; input < inputs; ++input) {
      for (size_t tap = 0; tap < count; ++tap) {
        for (size_t output = first; output < end; ++output) {
          visit((output * inputs + input) * count + tap, output, input, tap);
        }
      }
    }
  }
}

// From torch's order to a tensor's.
void lay_out(const Shape& shape, const float* numbers, float* tensor) {
  for (int index = 0; index < shape.count(); ++index) tensor[shape.place(index)] = numbers[index];
}

void read_out(const Shape& shape, const float* tensor, float* numbers) {
  for (int index = 0; index < shape.count(); ++index) numbers[index] = tensor[shape.place(index)];
}

// [points, taps]: Winograd's G along both axes, for the points that winograd.h uses.
std::array<float, 36 * kTaps> kernel_transform(const Tiling& tiling) {
  using G = std::array<std::array<double, 3>, 6>;
  constexpr G kThree{{{1. / 2, 0, 0},
                      {-1. / 2, -1. / 2, -1. / 2},
                      {-1. / 6, 1. / 6, -1. / 6},
                      {1. / 6, 1. / 3, 2. / 3},
                      {0, 0, 1}}};
  constexpr G kFour{{{1. / 4, 0, 0},
                     {-1. / 6, -1. / 6, -1. / 6},
                     {-1. / 6, 1. / 6, -1. / 6},
                     {1. / 24, 1. / 12, 1. / 6},
                     {1. / 24, -1. / 12, 1. / 6},
                     {0, 0, 1}}};
  const G& down = tiling.height == 3 ? kThree : kFour;
  const G& across = tiling.width == 3 ? kThree : kFour;
  std::array<float, 36 * kTaps> both{};
  for (int point = 0, line = tiling.width + 2; point < tiling.points(); ++point) {
    for (int tap = 0; tap < kTaps; ++tap) {
      both[point * kTaps + tap] =
          static_cast<float>(down[point / line][tap / 3] * across[point % line][tap % 3]);
    }
  }
  return both;
}

struct Workspace {
  Floats kernel;
  Floats turned;
};
thread_local Workspace workspace;

}  // namespace

size_t num_biases(const Layer& layer) { return bias_shape(layer).count(); }

size_t num_weights(const Layer& layer) {
  return num_biases(layer) * (layer.kind == Kind::kAffine ? 1 : layer.from.channels * taps(layer));
}

void load_weights(const Kernels& kernels, Layer& layer, std::span<const float> weights,
                  std::span<const float> bias, bool trainable) {
  lay_out(bias_shape(layer), bias.data(), zeros(layer.bias, bias_shape(layer).size()));
  if (layer.kind == Kind::kAffine) {
    return lay_out(layer.to, weights.data(), zeros(layer.weights, layer.to.size()));
  }
  const bool is_linear = layer.kind == Kind::kLinear;
  const size_t size = matrix_size(layer), in = layer.from.stride(), out = layer.to.stride();
  const auto weight = [&](size_t index) {  // Denormal numbers are very slow on some processors.
    return std::abs(weights[index]) < std::numeric_limits<float>::min() ? 0 : weights[index];
  };
  float* kernel = zeros(is_linear ? layer.weights : workspace.kernel, taps(layer) * size);
  for_each_weight(layer, [&](size_t index, size_t output, size_t input, size_t tap) {
    kernel[tap * size + in_panels(input, output, in, out)] = weight(index);
  });
  float* turned = nullptr;  // the transpose, with the kernel turned round
  if (trainable) {
    const size_t last = taps(layer) - 1;
    turned = zeros(is_linear ? layer.transposed : workspace.turned, taps(layer) * size);
    for_each_weight(layer, [&](size_t index, size_t output, size_t input, size_t tap) {
      turned[(last - tap) * size + in_panels(output, input, out, in)] = weight(index);
    });
  }
  if (is_linear) return;

  const auto transform = kernel_transform(layer.tiling);
  const int points = layer.tiling.points();
  const auto to_points = [&](const float* from, Floats& to) {
    kernels.multiply({transform.data(), kTaps, 1, from, room(to, points * size), points, kTaps,
                      static_cast<int>(size)});
  };
  to_points(kernel, layer.weights);
  if (trainable) to_points(turned, layer.transposed);
}

void store_gradient(const Kernels& kernels, const Layer& layer, const float* packed,
                    float* weights) {
  if (layer.kind == Kind::kAffine) return read_out(layer.to, packed, weights);
  const size_t size = matrix_size(layer), in = layer.from.stride(), out = layer.to.stride();
  if (layer.kind == Kind::kLinear) {
    return for_each_weight(layer, [&](size_t index, size_t output, size_t input, size_t) {
      weights[index] = packed[input * out + output];
    });
  }
  float* turned = room(workspace.turned, kTaps * size);
  kernels.multiply({kernel_transform(layer.tiling).data(), 1, kTaps, packed, turned, kTaps,
                    layer.tiling.points(), static_cast<int>(size)});
  for_each_weight(layer, [&](size_t index, size_t output, size_t input, size_t tap) {
    weights[index] = turned[(kTaps - 1 - tap) * size + output * in + input];
  });
}

void store_bias_gradient(const Layer& layer, const float* packed, float* bias) {
  read_out(bias_shape(layer), packed, bias);
}

}  // namespace pymcts::native

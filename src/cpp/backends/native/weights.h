// A layer's weights, between torch's layout and the one that the kernels read.
#pragma once

#include <algorithm>
#include <span>

#include "backends/native/layer.h"

namespace pymcts::native {

size_t num_weights(const Layer& layer);
size_t num_biases(const Layer& layer);

// A `trainable` layer also gets the transpose, for the backward pass.
void load_weights(const Kernels& kernels, Layer& layer, std::span<const float> weights,
                  std::span<const float> bias, bool trainable);

// From the layout in which `Kernels::backward` leaves them, to torch's.
void store_gradient(const Kernels& kernels, const Layer& layer, const float* packed,
                    float* weights);
void store_bias_gradient(const Layer& layer, const float* packed, float* bias);

// The start of `memory`, which grows to hold `size` numbers.
inline float* room(Floats& memory, size_t size) {
  if (memory.size() < size) memory.resize(size);
  return memory.data();
}

inline float* zeros(Floats& memory, size_t size) {
  std::fill_n(room(memory, size), size, 0);
  return memory.data();
}

}  // namespace pymcts::native

// Each kind of layer, forwards and backwards. CMake compiles this file once for each instruction
// set, into a namespace of that name. It needs the vector extensions of gcc and clang.
#ifdef __GNUC__

#ifndef PYMCTS_INSTRUCTIONS
#define PYMCTS_INSTRUCTIONS portable
#endif

#include <cmath>
#include <cstring>

#include "backends/native/winograd.h"

namespace pymcts::native::PYMCTS_INSTRUCTIONS {
namespace {

using Kind = Layer::Kind;

// Calls `visit(offset, channel)` for each vector of a tensor.
template <class Visit>
void for_each_vector(const Shape& shape, int rows, Visit visit) {
  const int stride = shape.stride;
  for (ptrdiff_t cell = 0, cells = ptrdiff_t{rows} * shape.cells; cell < cells; ++cell) {
    for (int channel = 0; channel < stride; channel += kLanes) {
      visit(cell * stride + channel, channel);
    }
  }
}

// For a layer that pools the board: calls `visit(offset in the output, first, end)` for each vector
// of the output. Its inputs lie from `first` to `end`, a stride apart.
template <class Visit>
void for_each_pool(const Layer& layer, int rows, Visit visit) {
  for_each_vector(layer.to, rows, [&](ptrdiff_t offset, int channel) {
    const ptrdiff_t first = (offset - channel) * layer.from.cells + channel;
    visit(offset, first, first + static_cast<ptrdiff_t>(layer.from.size()));
  });
}

// Calls `visit(offset in the input, offset in the output)`.
template <class Visit>
void for_each_link(const Layer& layer, int rows, Visit visit) {
  for (size_t row = 0; row < static_cast<size_t>(rows); ++row) {
    const size_t from = row * layer.from.size(), to = row * layer.to.size();
#pragma GCC unroll 4
    for (const Layer::Link link : layer.links) visit(from + link.from, to + link.to);
  }
}

void forward(const Layer& layer, const Tensors& values, float* scratch) {
  const int rows = values.rows;
  const float* const input = values.input;
  float* const output = values.output;
  const int in = layer.from.stride, out = layer.to.stride;
  const auto finish = [output, bias = layer.bias.data(), skip = values.skip, clip = layer.relu](
                          ptrdiff_t offset, int channel, Vector sum) {
    sum += at(bias + channel);
    if (skip != nullptr) sum += at(skip + offset);
    at(output + offset) = clip ? relu(sum) : sum;
  };

  switch (layer.kind) {
    case Kind::kConvolution:
      return convolve(layer, values, scratch, finish);
    case Kind::kLinear:
      multiply({input, in, 1, layer.weights.data(), output, rows * layer.to.cells,
                layer.from.channels, out});
      return for_each_vector(layer.to, rows, [&](ptrdiff_t offset, int channel) {
        finish(offset, channel, at(output + offset));
      });
    case Kind::kPatches:
    case Kind::kFlatten:
      std::memset(output, 0, rows * layer.to.size() * sizeof(float));
      return for_each_link(layer, rows, [=](size_t from, size_t to) { output[to] = input[from]; });
    case Kind::kColumns:
      std::memset(output, 0, rows * layer.to.size() * sizeof(float));
      return for_each_link(layer, rows, [=](size_t from, size_t to) { output[to] += input[from]; });
    case Kind::kMean:
      return for_each_pool(layer, rows, [&](ptrdiff_t offset, ptrdiff_t cell, ptrdiff_t end) {
        Vector sum{};
        for (; cell < end; cell += in) sum += at(input + cell);
        at(output + offset) = sum / static_cast<float>(layer.from.cells);
      });
    case Kind::kMaximum:
      return for_each_pool(layer, rows, [&](ptrdiff_t offset, ptrdiff_t cell, ptrdiff_t end) {
        Vector most = at(input + cell);
        for (; cell < end; cell += in) most = at(input + cell) > most ? at(input + cell) : most;
        at(output + offset) = most;
      });
    case Kind::kSquash:
      return for_each_link(layer, rows, [&](size_t from, size_t to) {
        output[to] = layer.scale * tanhf(input[from]) + layer.shift;
      });
  }
}

// Takes the output's gradient back through the ReLU, the skip and the bias.
void finish_backward(const Layer& layer, const Tensors& values, const Tensors& gradients,
                     float* bias) {
  for_each_vector(layer.to, values.rows, [=, clip = layer.relu](ptrdiff_t offset, int channel) {
    Vector& gradient = at(gradients.output + offset);
    if (clip) gradient = at(values.output + offset) > 0 ? gradient : Vector{};
    if (gradients.skip != nullptr) at(gradients.skip + offset) += gradient;
    at(bias + channel) += gradient;
  });
}

void backward(const Layer& layer, const Tensors& values, const Tensors& gradients, float* weights,
              float* bias, float* scratch) {
  const int rows = values.rows, in = layer.from.stride, out = layer.to.stride;
  float* const input = gradients.input;
  const float* const output = gradients.output;
  if (layer.has_weights()) {
    finish_backward(layer, values, gradients, bias);
  } else if (input == nullptr) {
    return;
  }

  switch (layer.kind) {
    case Kind::kConvolution:
      return convolve_backward(layer, values, gradients, weights, scratch);
    case Kind::kLinear: {
      const int cells = rows * layer.to.cells;
      multiply({values.input, 1, in, output, weights, layer.from.channels, cells, out, true});
      if (input == nullptr) return;
      return multiply(
          {output, out, 1, layer.transposed.data(), input, cells, layer.to.channels, in, true});
    }
    case Kind::kPatches:
    case Kind::kFlatten:
    case Kind::kColumns:
      return for_each_link(layer, rows, [=](size_t from, size_t to) { input[from] += output[to]; });
    case Kind::kMean:
      return for_each_pool(layer, rows, [&](ptrdiff_t offset, ptrdiff_t cell, ptrdiff_t end) {
        const Vector share = at(output + offset) / static_cast<float>(layer.from.cells);
        for (; cell < end; cell += in) at(input + cell) += share;
      });
    case Kind::kMaximum:  // Of equal cells, the first takes all.
      return for_each_pool(layer, rows, [&](ptrdiff_t offset, ptrdiff_t cell, ptrdiff_t end) {
        for (Vector left = at(output + offset); cell < end; cell += in) {
          const auto is_most = at(values.input + cell) == at(values.output + offset);
          at(input + cell) += is_most ? left : Vector{};
          left = is_most ? Vector{} : left;
        }
      });
    case Kind::kSquash:
      return for_each_link(layer, rows, [&](size_t from, size_t to) {
        const float squashed = tanhf(values.input[from]);
        input[from] += output[to] * layer.scale * (1 - squashed * squashed);
      });
  }
}

}  // namespace

extern const Kernels kKernels{multiply, forward, backward};

}  // namespace pymcts::native::PYMCTS_INSTRUCTIONS

#endif

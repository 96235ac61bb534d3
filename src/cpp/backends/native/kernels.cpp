// Each kind of layer, forwards and backwards. CMake compiles this file once for each instruction
// set, into a namespace of that name. It needs the vector extensions of gcc and clang.
#ifdef __GNUC__

#ifndef PYMCTS_INSTRUCTIONS
#define PYMCTS_INSTRUCTIONS portable
#endif

#include <cmath>
#include <cstring>
#include <utility>

#include "backends/native/functions.h"
#include "backends/native/winograd.h"

namespace pymcts::native::PYMCTS_INSTRUCTIONS {
namespace {

using Kind = Layer::Kind;

// One vector of a tensor, as an offset into each of the things that go with it.
struct Place {
  ptrdiff_t offset;   // in the tensor
  ptrdiff_t in_row;   // in an affine layer's weights
  ptrdiff_t in_flat;  // in a flat tensor of the same rows and channels
  int channel;        // in a bias
};

template <class Visit>
void for_each_vector(const Shape& shape, int rows, Visit visit) {
  const int stride = shape.stride();
  const ptrdiff_t size = ptrdiff_t{shape.cells()} * stride;
  for (ptrdiff_t row = 0; row < rows; ++row) {
    for (ptrdiff_t cell = 0; cell < size; cell += stride) {
      for (int channel = 0; channel < stride; channel += kLanes) {
        visit(Place{row * size + cell + channel, cell + channel, row * stride + channel, channel});
      }
    }
  }
}

// For a sum or a product: calls `visit(offset in the input and the output, offset in `other`)`.
template <class Visit>
void for_each_pair(const Layer& layer, int rows, Visit visit) {
  for_each_vector(layer.to, rows, [&, is_flat = layer.second.cells() == 1](Place place) {
    visit(place.offset, is_flat ? place.in_flat : place.offset);
  });
}

// For a layer that pools the board: calls `visit(offset in the output, first, end)` for each vector
// of the output. Its inputs lie from `first` to `end`, a stride apart.
template <class Visit>
void for_each_pool(const Layer& layer, int rows, Visit visit) {
  for_each_vector(layer.to, rows, [&](Place place) {
    const ptrdiff_t first = (place.offset - place.channel) * layer.from.cells() + place.channel;
    visit(place.offset, first, first + static_cast<ptrdiff_t>(layer.from.size()));
  });
}

// Calls `visit(offset in a tensor of the shape `from`, offset in the output)`.
template <class Visit>
void for_each_link(const Layer& layer, const std::vector<Layer::Link>& links, const Shape& from,
                   int rows, Visit visit) {
  for (size_t row = 0; row < static_cast<size_t>(rows); ++row) {
    const size_t first = row * from.size(), to = row * layer.to.size();
#pragma GCC unroll 4
    for (const Layer::Link link : links) visit(first + link.from, to + link.to);
  }
}

void gather(const Layer& layer, const Tensors& values) {
  const auto [rows, input, other, output] = values;
  std::memset(output, 0, rows * layer.to.size() * sizeof(float));
  const auto take = [&](const auto& links, const Shape& shape, const float* source) {
    float* const out = values.output;
    if (std::cmp_equal(layer.sources.size(), layer.to.count())) {
      for_each_link(layer, links, shape, values.rows,
                    [=](size_t from, size_t to) { out[to] = source[from]; });
    } else {
      for_each_link(layer, links, shape, values.rows,
                    [=](size_t from, size_t to) { out[to] += source[from]; });
    }
  };
  take(layer.links, layer.from, input);
  take(layer.other_links, layer.second, other);
}

void log_softmax(const float* input, float* output, int count) {
  float most = -kInfinity, sum = 0;
  for (int i = 0; i < count; ++i) most = input[i] > most ? input[i] : most;
  for (int i = 0; i < count; i += kLanes) at(output + i) = exp(at(input + i) - most);
  for (int i = 0; i < count; ++i) sum += output[i];
  const float log_sum = logf(sum);
  for (int i = 0; i < count; ++i) output[i] = (input[i] - most) - log_sum;
}

// A layer may leave anything in its output's padding, even NaN, since each layer that mixes
// channels reads only the real ones.
void forward(const Layer& layer, const Tensors& values, float* scratch) {
  const int rows = values.rows, in = layer.from.stride(), out = layer.to.stride();
  const float* const input = values.input;
  const float* const other = values.other;
  const float* const weights = layer.weights.data();
  float* const output = values.output;
  const bool clip = layer.relu;
  const auto finish = [=, bias = layer.bias.data()](ptrdiff_t offset, ptrdiff_t in_bias,
                                                    Vector sum) {
    sum += at(bias + in_bias);
    if (other != nullptr) sum += at(other + offset);
    at(output + offset) = clip ? relu(sum) : sum;
  };

  switch (layer.kind) {
    case Kind::kConvolution:
      return convolve(layer, values, scratch, finish);
    case Kind::kLinear:
      multiply({input, in, 1, weights, output, rows * layer.to.cells(), layer.from.channels, out,
                false, in});
      return for_each_vector(layer.to, rows, [&](Place place) {
        finish(place.offset, place.channel, at(output + place.offset));
      });
    case Kind::kAffine:
      return for_each_vector(layer.to, rows, [&](Place place) {
        finish(place.offset, place.in_row, at(input + place.offset) * at(weights + place.in_row));
      });
    case Kind::kSum:
      return for_each_pair(layer, rows, [=](ptrdiff_t offset, ptrdiff_t second) {
        const Vector sum = at(input + offset) + at(other + second);
        at(output + offset) = clip ? relu(sum) : sum;
      });
    case Kind::kProduct:
      return for_each_pair(layer, rows, [=](ptrdiff_t offset, ptrdiff_t second) {
        at(output + offset) = at(input + offset) * at(other + second);
      });
    case Kind::kGather:
      return gather(layer, values);
    case Kind::kLargest:
      for_each_vector(layer.to, rows,
                      [=](Place place) { at(output + place.offset) = filled(-kInfinity); });
      return for_each_link(layer, layer.links, layer.from, rows, [=](size_t from, size_t to) {
        output[to] = larger(output[to], input[from]);
      });
    case Kind::kMean:
      return for_each_pool(layer, rows, [&](ptrdiff_t offset, ptrdiff_t cell, ptrdiff_t end) {
        Vector sum{};
        for (; cell < end; cell += in) sum += at(input + cell);
        at(output + offset) = sum / static_cast<float>(layer.from.cells());
      });
    case Kind::kMaximum:
      return for_each_pool(layer, rows, [&](ptrdiff_t offset, ptrdiff_t cell, ptrdiff_t end) {
        Vector most = at(input + cell);
        for (; cell < end; cell += in) most = larger(most, at(input + cell));
        at(output + offset) = most;
      });
    case Kind::kMap:
      return with_function(layer, [&](auto function, auto /*slope*/) {
        for_each_vector(layer.to, rows, [=, scale = layer.scale, shift = layer.shift](Place place) {
          at(output + place.offset) = scale * function(at(input + place.offset)) + shift;
        });
      });
    case Kind::kLogSoftmax:
      for (ptrdiff_t row = 0; row < rows; ++row) {
        log_softmax(input + row * in, output + row * in, layer.to.channels);
      }
  }
}

// Takes the output's gradient back through the ReLU, the skip and the bias.
void finish_backward(const Layer& layer, const Tensors& values, const Tensors& gradients,
                     float* bias) {
  const bool is_affine = layer.kind == Kind::kAffine;
  for_each_vector(layer.to, values.rows, [=, clip = layer.relu](Place place) {
    Vector& gradient = at(gradients.output + place.offset);
    if (clip) gradient = at(values.output + place.offset) > 0 ? gradient : Vector{};
    if (gradients.other != nullptr) at(gradients.other + place.offset) += gradient;
    at(bias + (is_affine ? place.in_row : place.channel)) += gradient;
  });
}

void log_softmax_backward(const float* values, const float* output, float* input, int count) {
  float sum = 0;
  for (int i = 0; i < count; ++i) sum += output[i];
  for (int i = 0; i < count; ++i) input[i] += output[i] - expf(values[i]) * sum;
}

// Where several inputs tie for the largest, the first takes all of the gradient.
void backward(const Layer& layer, const Tensors& values, const Tensors& gradients, float* weights,
              float* bias, float* scratch) {
  const int rows = values.rows, in = layer.from.stride(), out = layer.to.stride();
  float* const input = gradients.input;
  float* const other = gradients.other;
  float* const output = gradients.output;
  if (layer.has_weights()) finish_backward(layer, values, gradients, bias);

  switch (layer.kind) {
    case Kind::kConvolution:
      return convolve_backward(layer, values, gradients, weights, scratch);
    case Kind::kLinear: {
      const int cells = rows * layer.to.cells();
      multiply({values.input, 1, in, output, weights, layer.from.channels, cells, out, true});
      if (input == nullptr) return;
      return multiply({output, out, 1, layer.transposed.data(), input, cells, layer.to.channels, in,
                       true, out});
    }
    case Kind::kAffine:
      return for_each_vector(layer.to, rows, [&](Place place) {
        const Vector gradient = at(output + place.offset);
        at(weights + place.in_row) += gradient * at(values.input + place.offset);
        at(input + place.offset) += gradient * at(layer.weights.data() + place.in_row);
      });
    case Kind::kSum:
      return for_each_pair(layer, rows, [&](ptrdiff_t offset, ptrdiff_t second) {
        Vector gradient = at(output + offset);
        if (layer.relu) gradient = at(values.output + offset) > 0 ? gradient : Vector{};
        at(input + offset) += gradient;
        at(other + second) += gradient;
      });
    case Kind::kProduct:
      return for_each_pair(layer, rows, [&](ptrdiff_t offset, ptrdiff_t second) {
        at(input + offset) += at(output + offset) * at(values.other + second);
        at(other + second) += at(output + offset) * at(values.input + offset);
      });
    case Kind::kGather:
      for_each_link(layer, layer.links, layer.from, rows,
                    [=](size_t from, size_t to) { input[from] += output[to]; });
      return for_each_link(layer, layer.other_links, layer.second, rows,
                           [=](size_t from, size_t to) { other[from] += output[to]; });
    case Kind::kLargest:
      return for_each_link(layer, layer.links, layer.from, rows, [&](size_t from, size_t to) {
        if (values.input[from] != values.output[to]) return;
        input[from] += output[to];
        output[to] = 0;
      });
    case Kind::kMean:
      return for_each_pool(layer, rows, [&](ptrdiff_t offset, ptrdiff_t cell, ptrdiff_t end) {
        const Vector share = at(output + offset) / static_cast<float>(layer.from.cells());
        for (; cell < end; cell += in) at(input + cell) += share;
      });
    case Kind::kMaximum:
      return for_each_pool(layer, rows, [&](ptrdiff_t offset, ptrdiff_t cell, ptrdiff_t end) {
        for (Vector left = at(output + offset); cell < end; cell += in) {
          const auto is_most = at(values.input + cell) == at(values.output + offset);
          at(input + cell) += is_most ? left : Vector{};
          left = is_most ? Vector{} : left;
        }
      });
    case Kind::kMap:
      return with_function(layer, [&](auto /*function*/, auto slope) {
        for_each_vector(layer.to, rows, [&](Place place) {
          const ptrdiff_t offset = place.offset;
          at(input + offset) +=
              at(output + offset) * layer.scale * slope(at(values.input + offset));
        });
      });
    case Kind::kLogSoftmax:
      for (ptrdiff_t first = 0; first < ptrdiff_t{rows} * in; first += in) {
        log_softmax_backward(values.output + first, output + first, input + first,
                             layer.to.channels);
      }
  }
}

}  // namespace

extern const Kernels kKernels{multiply, forward, backward};

}  // namespace pymcts::native::PYMCTS_INSTRUCTIONS

#endif

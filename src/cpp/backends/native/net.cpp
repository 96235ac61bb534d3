#include "backends/native/net.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <functional>
#include <limits>
#include <mutex>
#include <numeric>
#include <stdexcept>
#include <utility>

namespace pymcts::native {

namespace avx512 {
extern const Kernels kKernels;
}
namespace avx2 {
extern const Kernels kKernels;
}
namespace portable {  // NEON on arm64, and SSE2 on x86-64
extern const Kernels kKernels;
}

namespace {

using Kind = Layer::Kind;

constexpr int kTaps = 9;  // of a 3 x 3 kernel

std::vector<std::pair<std::string, const Kernels*>> usable_kernels() {
  std::vector<std::pair<std::string, const Kernels*>> found;
#ifdef PYMCTS_X86_KERNELS
  if (__builtin_cpu_supports("avx512f")) found.emplace_back("avx512", &avx512::kKernels);
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) {
    found.emplace_back("avx2", &avx2::kKernels);
  }
#endif
#ifdef __GNUC__
  found.emplace_back("portable", &portable::kKernels);
#endif
  return found;
}

// --- Weights ---

int taps(const Layer& layer) { return layer.kind == Kind::kConvolution ? kTaps : 1; }

size_t matrix_size(const Layer& layer) {
  return static_cast<size_t>(layer.from.stride) * layer.to.stride;
}

size_t num_weights(const Layer& layer) {
  return static_cast<size_t>(layer.to.channels) * layer.from.channels * taps(layer);
}

// Calls `visit(index in torch's layout, index in [tap, input, output], index in the transpose)`.
// The transpose is [tap, output, input], with the kernel turned round.
template <class Visit>
void for_each_weight(const Layer& layer, Visit visit) {
  const size_t in = layer.from.stride, out = layer.to.stride, last = taps(layer) - 1;
  size_t index = 0;
  for (int output = 0; output < layer.to.channels; ++output) {
    for (int input = 0; input < layer.from.channels; ++input) {
      for (size_t tap = 0; tap <= last; ++tap) {
        visit(index++, (tap * in + input) * out + output,
              ((last - tap) * out + output) * in + input);
      }
    }
  }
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

float* room(Floats& memory, size_t size) {
  if (memory.size() < size) memory.resize(size);
  return memory.data();
}

float* zeros(Floats& memory, size_t size) {
  std::fill_n(room(memory, size), size, 0);
  return memory.data();
}

// Each thread keeps its working memory, which then stays in its core's cache.
struct Workspace {
  Tape tape;
  Floats tiles;
  Floats gradients;
  Floats weights;
  Floats kernel;
  Floats turned;
};
thread_local Workspace workspace;

}  // namespace

std::vector<std::string> instruction_sets() {
  std::vector<std::string> names;
  for (const auto& [name, kernels] : usable_kernels()) names.push_back(name);
  return names;
}

Net::Net(const std::string& instructions, bool trainable) : trainable_(trainable) {
  for (const auto& [name, kernels] : usable_kernels()) {
    if (name == instructions) kernels_ = kernels;
  }
  if (kernels_ == nullptr) throw std::invalid_argument("no usable kernels for " + instructions);
}

void Net::build(const Architecture& architecture) {
  const std::vector<int>& sizes = architecture.observation_shape;
  const int inputs = std::accumulate(sizes.begin(), sizes.end(), 1, std::multiplies());
  const Board board = sizes.size() == 3 ? Board{sizes[1], sizes[2]} : Board{1, 1};
  architecture_ = architecture;
  layers_.clear();
  shapes_ = {{1, inputs, inputs}};
  offsets_ = {0, static_cast<size_t>(padded(inputs))};
  scratch_size_ = num_parameters_ = 0;
  rows_per_call_ = kGroup;
  for (const LayerSpec& spec : architecture.layers) {
    const Layer& layer = layers_.emplace_back(make_layer(spec, shapes_.at(spec.input), board));
    shapes_.push_back(layer.to);
    offsets_.push_back(offsets_.back() + layer.to.size());
    if (spec.has_weights()) num_parameters_ += num_weights(layer) + spec.size;
    if (spec.kind != Kind::kConvolution) continue;
    const Tiling& tiling = layer.tiling;
    const size_t strides = layer.from.stride + layer.to.stride;
    scratch_size_ = std::max(scratch_size_, strides * tiling.points() * tiling.group);
    rows_per_call_ = divide_up(tiling.group, tiling.per_board);
  }
  num_values_ = shapes_.at(architecture.values).channels;
  num_logits_ = 0;
  for (const int tensor : architecture.logits) num_logits_ += shapes_.at(tensor).channels;
}

void Net::load(const Architecture& architecture,
               std::span<const std::span<const float>> parameters) {
  const std::scoped_lock lock(mutex_);
  if (architecture != architecture_) build(architecture);
  for (Layer& layer : layers_) {
    if (!layer.has_weights()) continue;
    if (parameters.size() < 2 || parameters[0].size() != num_weights(layer) ||
        std::cmp_not_equal(parameters[1].size(), layer.size)) {
      architecture_ = {};
      shapes_ = {Shape{}};  // so that no batch fits a net that is half loaded
      throw std::invalid_argument("the parameters do not fit the layers");
    }
    load_layer(layer, parameters[0], parameters[1]);
    parameters = parameters.subspan(2);
  }
}

void Net::load_layer(Layer& layer, std::span<const float> weights, std::span<const float> bias) {
  std::ranges::copy(bias, room(layer.bias, layer.to.stride));
  const bool is_linear = layer.kind == Kind::kLinear;
  const size_t size = matrix_size(layer);
  const auto weight = [&](size_t index) {  // Denormal numbers are very slow on some processors.
    return std::abs(weights[index]) < std::numeric_limits<float>::min() ? 0 : weights[index];
  };
  float* kernel = zeros(is_linear ? layer.weights : workspace.kernel, taps(layer) * size);
  for_each_weight(layer, [&](size_t index, size_t to, size_t) { kernel[to] = weight(index); });
  float* turned = nullptr;
  if (trainable_) {
    turned = zeros(is_linear ? layer.transposed : workspace.turned, taps(layer) * size);
    for_each_weight(layer, [&](size_t index, size_t, size_t to) { turned[to] = weight(index); });
  }
  if (is_linear) return;

  const auto transform = kernel_transform(layer.tiling);
  const int points = layer.tiling.points();
  const auto to_points = [&](const float* from, Floats& to) {
    kernels_->multiply({transform.data(), kTaps, 1, from, room(to, points * size), points, kTaps,
                        static_cast<int>(size)});
  };
  to_points(kernel, layer.weights);
  if (trainable_) to_points(turned, layer.transposed);
}

// The inverse of `load_layer`'s steps.
void Net::store_gradient(const Layer& layer, const float* packed, float* weights) const {
  if (layer.kind == Kind::kLinear) {
    return for_each_weight(layer, [&](size_t to, size_t at, size_t) { weights[to] = packed[at]; });
  }
  const size_t size = matrix_size(layer);
  float* turned = room(workspace.turned, kTaps * size);
  kernels_->multiply({kernel_transform(layer.tiling).data(), 1, kTaps, packed, turned, kTaps,
                      layer.tiling.points(), static_cast<int>(size)});
  for_each_weight(layer, [&](size_t to, size_t, size_t at) { weights[to] = turned[at]; });
}

// --- The passes ---

Tensors Net::tensors_of(size_t layer, float* tensors, int rows) const {
  const auto find = [&](size_t tensor) { return tensors + rows * offsets_[tensor]; };
  const LayerSpec& spec = layers_[layer];
  return {rows, find(spec.input), spec.skip < 0 ? nullptr : find(spec.skip), find(layer + 1)};
}

// Calls `visit(offset in the tensors, place in the logits or the values, count)`.
template <class Output, class Visit>
void Net::for_each_output(int rows, Output* logits, Output* values, Visit visit) const {
  for (int row = 0; row < rows; ++row) {
    const auto next = [&](int tensor, Output*& place) {
      visit(rows * offsets_[tensor] + row * shapes_[tensor].size(), place,
            shapes_[tensor].channels);
      place += shapes_[tensor].channels;
    };
    for (const int tensor : architecture_.logits) next(tensor, logits);
    next(architecture_.values, values);
  }
}

// Another thread may have loaded a different architecture since the caller looked.
void Net::check(size_t rows, size_t observations, size_t logits, size_t values) const {
  if (observations != rows * shapes_.at(0).size() || logits != rows * num_logits_ ||
      values != rows * num_values_) {
    throw std::invalid_argument("the batch does not fit the net");
  }
}

int Net::rows_per_call() const {
  const std::shared_lock lock(mutex_);
  return rows_per_call_;
}

// A few rows at a time go through all the layers, so that their tensors stay in the cache.
void Net::evaluate(std::span<const float> observations, const Rows<float>& outputs) const {
  const std::shared_lock lock(mutex_);
  const auto [rows, logits, values] = outputs;
  check(rows, observations.size(), logits.size(), values.size());
  for (size_t row = 0; row < rows; row += rows_per_call_) {
    run(&observations[row * shapes_[0].size()],
        static_cast<int>(std::min<size_t>(rows_per_call_, rows - row)), &logits[row * num_logits_],
        &values[row * num_values_], workspace.tape);
  }
}

void Net::forward(std::span<const float> observations, const Rows<float>& outputs,
                  Tape& tape) const {
  const std::shared_lock lock(mutex_);
  const auto [rows, logits, values] = outputs;
  check(rows, observations.size(), logits.size(), values.size());
  run(observations.data(), static_cast<int>(rows), logits.data(), values.data(), tape);
}

void Net::run(const float* observations, int rows, float* logits, float* values, Tape& tape) const {
  tape.rows = rows;
  float* tensors = room(tape.tensors, rows * offsets_.back());
  float* scratch = room(workspace.tiles, scratch_size_);
  std::copy_n(observations, rows * shapes_[0].size(), tensors);
  for (size_t layer = 0; layer < layers_.size(); ++layer) {
    kernels_->forward(layers_[layer], tensors_of(layer, tensors, rows), scratch);
  }
  for_each_output(rows, logits, values, [&](size_t offset, float* output, int count) {
    std::copy_n(tensors + offset, count, output);
  });
}

void Net::backward(Tape& tape, const Rows<const float>& outputs,
                   std::span<float> parameters) const {
  const std::shared_lock lock(mutex_);
  const int rows = tape.rows;
  check(rows, outputs.count * shapes_.at(0).size(), outputs.logits.size(), outputs.values.size());
  if (!trainable_ || parameters.size() != num_parameters_ ||
      tape.tensors.size() < rows * offsets_.back()) {
    throw std::invalid_argument("the net cannot run this backward pass");
  }
  float* all = zeros(workspace.gradients, rows * offsets_.back());
  float* scratch = room(workspace.tiles, scratch_size_);
  for_each_output(rows, outputs.logits.data(), outputs.values.data(),
                  [&](size_t offset, const float* gradient, int count) {
                    std::copy_n(gradient, count, all + offset);
                  });

  float* end = parameters.data() + parameters.size();
  for (size_t index = layers_.size(); index-- > 0;) {
    const Layer& layer = layers_[index];
    Tensors gradients = tensors_of(index, all, rows);
    if (layer.input == 0 || layers_[layer.input - 1].kind == Kind::kPatches) {
      gradients.input = nullptr;  // No weights lie before it.
    }
    float* bias = zeros(workspace.weights, layer.bias.size() + layer.weights.size());
    float* weights = bias + layer.bias.size();
    kernels_->backward(layer, tensors_of(index, tape.tensors.data(), rows), gradients, weights,
                       bias, scratch);
    if (!layer.has_weights()) continue;
    std::copy_n(bias, layer.size, end -= layer.size);
    store_gradient(layer, weights, end -= num_weights(layer));
  }
}

}  // namespace pymcts::native

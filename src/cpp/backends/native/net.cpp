#include "backends/native/net.h"

#include <algorithm>
#include <functional>
#include <mutex>
#include <stdexcept>
#include <utility>

#include "backends/native/weights.h"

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

// Each thread keeps its working memory, which then stays in its core's cache.
struct Workspace {
  Tape tape;
  Floats tiles;
  Floats gradients;
  Floats weights;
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
  architecture_ = architecture;
  layers_.clear();
  shapes_ = {{architecture.inputs}};
  offsets_ = {0, shapes_[0].size()};
  has_gradient_ = {false};
  scratch_size_ = num_parameters_ = 0;
  rows_per_call_ = kGroup;
  size_t heaviest = 0;  // The layer with the most weights decides how many rows run together.
  for (const LayerSpec& spec : architecture.layers) {
    const Layer& layer = layers_.emplace_back(make_layer(spec, shapes_));
    shapes_.push_back(layer.to);
    offsets_.push_back(offsets_.back() + layer.to.size());
    has_gradient_.push_back(spec.has_weights() || has_gradient_[spec.input] ||
                            (spec.other >= 0 && has_gradient_[spec.other]));
    if (spec.has_weights()) num_parameters_ += num_weights(layer) + num_biases(layer);
    if (spec.kind != Kind::kConvolution) continue;
    const Tiling& tiling = layer.tiling;
    const size_t strides = layer.from.stride() + layer.to.stride();
    scratch_size_ = std::max(scratch_size_, strides * tiling.points() * tiling.group);
    if (num_weights(layer) < heaviest) continue;
    heaviest = num_weights(layer);
    rows_per_call_ = divide_up(tiling.group, tiling.per_board);
  }
  num_logits_ = shapes_.at(architecture.logits).channels;
  num_values_ = shapes_.at(architecture.values).channels;
  head_ = MoveHead::find(layers_, architecture.logits, architecture.values);
  head_parameters_ = 0;
  for (const Layer& layer : std::span(layers_).first(head_ ? head_->linear : 0)) {
    if (layer.has_weights()) head_parameters_ += num_weights(layer) + num_biases(layer);
  }
}

void Net::load(const Architecture& architecture,
               std::span<const std::span<const float>> parameters) {
  const std::scoped_lock lock(mutex_);
  if (architecture != architecture_) build(architecture);
  for (Layer& layer : layers_) {
    if (!layer.has_weights()) continue;
    if (parameters.size() < 2 || parameters[0].size() != num_weights(layer) ||
        parameters[1].size() != num_biases(layer)) {
      architecture_ = {};
      shapes_ = {Shape{}};  // so that no batch fits a net that is half loaded
      throw std::invalid_argument("the parameters do not fit the layers");
    }
    load_weights(*kernels_, layer, parameters[0], parameters[1], trainable_);
    if (head_ && &layer == &layers_[head_->linear]) head_->load(parameters[0], parameters[1]);
    parameters = parameters.subspan(2);
  }
}

// --- The passes ---

Tensors Net::tensors_of(size_t layer, float* tensors, int rows) const {
  const auto find = [&](size_t tensor) { return tensors + rows * offsets_[tensor]; };
  const LayerSpec& spec = layers_[layer];
  return {rows, find(spec.input), spec.other < 0 ? nullptr : find(spec.other), find(layer + 1)};
}

size_t Net::offset_of(int tensor, int rows, size_t row) const {
  return rows * offsets_[tensor] + row * shapes_[tensor].size();
}

MoveHead::Inputs Net::head_inputs(const MoveHead& head, float* tensors, int rows,
                                  size_t row) const {
  const int other = layers_[head.gather].other;
  return {tensors + offset_of(layers_[head.linear].input, rows, row),
          other < 0 ? nullptr : tensors + offset_of(other, rows, row)};
}

// Of a flat tensor.
void Net::copy_out(const Tape& tape, int tensor, float* output) const {
  const int count = shapes_[tensor].channels;
  for (int row = 0; row < tape.rows; ++row) {
    output = std::copy_n(&tape.tensors[offset_of(tensor, tape.rows, row)], count, output);
  }
}

// Another thread may have loaded a different architecture since the caller looked.
void Net::check(size_t rows, size_t observations, size_t logits, size_t values) const {
  if (observations != rows * shapes_.at(0).channels || logits != rows * num_logits_ ||
      values != rows * num_values_) {
    throw std::invalid_argument("the batch does not fit the net");
  }
}

int Net::rows_per_call() const {
  const std::shared_lock lock(mutex_);
  return rows_per_call_;
}

// A few rows at a time go through all the layers, so that their tensors stay in the cache.
void Net::evaluate(std::span<const float> observations, const Rows<float>& outputs,
                   const LegalActions& legal) const {
  const std::shared_lock lock(mutex_);
  const auto [rows, logits, values] = outputs;
  check(rows, observations.size(), logits.size(), values.size());
  const bool only_legal = head_ && legal;
  Tape& tape = workspace.tape;
  for (size_t first = 0; first < rows; first += rows_per_call_) {
    const int count = static_cast<int>(std::min<size_t>(rows_per_call_, rows - first));
    run(&observations[first * shapes_[0].channels], count, tape, only_legal);
    copy_out(tape, architecture_.values, &values[first * num_values_]);
    if (!only_legal) {
      copy_out(tape, architecture_.logits, &logits[first * num_logits_]);
      continue;
    }
    for (size_t row = first; row < first + count; ++row) {
      const MoveHead::Inputs inputs = head_inputs(*head_, tape.tensors.data(), count, row - first);
      for (const int action : legal(row)) {
        logits[row * num_logits_ + action] = head_->logit(action, inputs);
      }
    }
  }
}

void Net::forward(std::span<const float> observations, const Rows<float>& outputs,
                  Tape& tape) const {
  const std::shared_lock lock(mutex_);
  const auto [rows, logits, values] = outputs;
  check(rows, observations.size(), logits.size(), values.size());
  run(observations.data(), static_cast<int>(rows), tape, false);
  copy_out(tape, architecture_.logits, logits.data());
  copy_out(tape, architecture_.values, values.data());
}

void Net::run(const float* observations, int rows, Tape& tape, bool skips_head) const {
  tape.rows = rows;
  float* tensors = room(tape.tensors, rows * offsets_.back());
  float* scratch = room(workspace.tiles, scratch_size_);
  const size_t inputs = shapes_[0].channels, stride = shapes_[0].stride();
  for (size_t row = 0; row < static_cast<size_t>(rows); ++row) {
    float* first = tensors + row * stride;
    std::fill(std::copy_n(observations + row * inputs, inputs, first), first + stride, 0);
  }
  for (size_t layer = 0; layer < layers_.size(); ++layer) {
    if (skips_head && head_ && head_->replaces(layer)) continue;
    kernels_->forward(layers_[layer], tensors_of(layer, tensors, rows), scratch);
  }
}

// A loss over the legal moves gives the other logits no gradient.
void Net::backward_head(const MoveHead& head, Tape& tape, const float* logits, float* gradients,
                        float* parameters) const {
  const Layer& linear = layers_[head.linear];
  std::fill_n(parameters, num_weights(linear) + num_biases(linear), 0);
  for (int row = 0; row < tape.rows; ++row, logits += num_logits_) {
    const MoveHead::Inputs values = head_inputs(head, tape.tensors.data(), tape.rows, row);
    const MoveHead::Inputs of_inputs = head_inputs(head, gradients, tape.rows, row);
    for (int action = 0; std::cmp_less(action, num_logits_); ++action) {
      if (logits[action] == 0) continue;
      head.backward(action, logits[action], values, of_inputs, parameters);
    }
  }
}

void Net::backward(Tape& tape, const Rows<const float>& outputs,
                   std::span<float> parameters) const {
  const std::shared_lock lock(mutex_);
  const int rows = tape.rows;
  check(rows, outputs.count * shapes_.at(0).channels, outputs.logits.size(), outputs.values.size());
  if (!trainable_ || parameters.size() != num_parameters_ ||
      tape.tensors.size() < rows * offsets_.back()) {
    throw std::invalid_argument("the net cannot run this backward pass");
  }
  float* all = zeros(workspace.gradients, rows * offsets_.back());
  float* scratch = room(workspace.tiles, scratch_size_);
  const auto add = [&](int tensor, const float* gradient) {
    const int count = shapes_[tensor].channels;
    for (int row = 0; row < rows; ++row, gradient += count) {
      float* sum = all + offset_of(tensor, rows, row);
      std::transform(gradient, gradient + count, sum, sum, std::plus());
    }
  };
  add(architecture_.values, outputs.values.data());
  if (head_) {
    backward_head(*head_, tape, outputs.logits.data(), all, &parameters[head_parameters_]);
  } else {
    add(architecture_.logits, outputs.logits.data());
  }

  float* end = parameters.data() + parameters.size();
  for (size_t index = layers_.size(); index-- > 0;) {
    if (!has_gradient_[index + 1]) continue;
    const Layer& layer = layers_[index];
    if (head_ && head_->replaces(index)) {
      if (index == head_->linear) end = &parameters[head_parameters_];
      continue;
    }
    Tensors gradients = tensors_of(index, all, rows);
    if (layer.kind == Kind::kLinear && !has_gradient_[layer.input]) gradients.input = nullptr;
    float* bias = zeros(workspace.weights, layer.bias.size() + layer.weights.size());
    float* weights = bias + layer.bias.size();
    kernels_->backward(layer, tensors_of(index, tape.tensors.data(), rows), gradients, weights,
                       bias, scratch);
    if (!layer.has_weights()) continue;
    store_bias_gradient(layer, bias, end -= num_biases(layer));
    store_gradient(*kernels_, layer, weights, end -= num_weights(layer));
  }
}

}  // namespace pymcts::native

// A policy-value net that runs without torch: a list of layers, their weights, and two passes.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <shared_mutex>
#include <span>
#include <string>
#include <vector>

#include "backends/native/layer.h"
#include "backends/native/move_head.h"

namespace pymcts::native {

// Those that this processor can run, the fastest first. None if the compiler was MSVC.
std::vector<std::string> instruction_sets();

// src/pymcts/nn/layers/ makes one from a net, and checks that its shapes fit.
struct Architecture {
  int inputs = 0;  // the numbers in an observation
  std::vector<LayerSpec> layers;
  int logits = 0;  // a flat tensor
  int values = 0;  // likewise

  bool operator==(const Architecture&) const = default;
};

// Rows of a batch, or their gradients. Each array is [count, what a row has of it].
template <class Output>
struct Rows {
  size_t count;
  std::span<Output> logits;
  std::span<Output> values;
};

// The legal actions of a row, by its index.
using LegalActions = std::function<std::span<const uint16_t>(size_t)>;

// What a forward pass leaves for the backward one.
struct Tape {
  int rows = 0;
  Floats tensors;
};

// Any thread may call any method. A row's outputs never depend on the other rows.
//
// The *parameters* are the weights and then the bias of each layer that has them, in torch's
// layout: [outputs, inputs], [outputs, inputs, 3, 3], or in an affine layer the output's shape.
class Net {
 public:
  // Only a `trainable` net can run backwards.
  Net(const std::string& instructions, bool trainable);

  // Copies the parameters in. With the same architecture as before, it allocates nothing.
  void load(const Architecture& architecture, std::span<const std::span<const float>> parameters);

  // How many rows it takes to run at full speed.
  int rows_per_call() const;

  // With `legal`, the logits of other actions may be left unwritten.
  void evaluate(std::span<const float> observations, const Rows<float>& outputs,
                const LegalActions& legal = {}) const;
  void forward(std::span<const float> observations, const Rows<float>& outputs, Tape& tape) const;
  // From the gradients of the outputs, to those of all the parameters.
  void backward(Tape& tape, const Rows<const float>& outputs, std::span<float> parameters) const;

 private:
  void build(const Architecture& architecture);
  void check(size_t rows, size_t observations, size_t logits, size_t values) const;
  void run(const float* observations, int rows, Tape& tape, bool skips_head) const;
  void copy_out(const Tape& tape, int tensor, float* output) const;
  void backward_head(const MoveHead& head, Tape& tape, const float* logits, float* gradients,
                     float* parameters) const;
  size_t offset_of(int tensor, int rows, size_t row) const;
  MoveHead::Inputs head_inputs(const MoveHead& head, float* tensors, int rows, size_t row) const;
  Tensors tensors_of(size_t layer, float* tensors, int rows) const;

  const Kernels* kernels_ = nullptr;
  bool trainable_;
  mutable std::shared_mutex mutex_;  // `load` has it alone
  Architecture architecture_;
  std::vector<Layer> layers_;
  std::optional<MoveHead> head_;
  size_t head_parameters_ = 0;      // how many come before its own
  std::vector<Shape> shapes_;       // by tensor
  std::vector<size_t> offsets_;     // likewise, for one row; and last, the size of them all
  std::vector<bool> has_gradient_;  // likewise: whether it depends on any weights
  size_t scratch_size_ = 0;
  size_t num_parameters_ = 0;
  size_t num_logits_ = 0;
  size_t num_values_ = 0;
  int rows_per_call_ = 1;
};

}  // namespace pymcts::native

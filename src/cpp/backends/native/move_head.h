// A policy head that is computed only for the moves that are asked about.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "backends/native/layer.h"

namespace pymcts::native {

// Stands in for two layers: a linear one, which gives each cell a term for every kind of move, and
// the gather that sums a few of those into each logit. In chess, a position's legal moves need one
// in 140 of the terms.
class MoveHead {
 public:
  // One row of the linear layer's input, and of the gather's `other`. Or their gradients.
  struct Inputs {
    float* features;
    float* other;
  };

  // Empty unless the logits come from such a pair, and nothing else reads its outputs.
  static std::optional<MoveHead> find(std::span<const Layer> layers, int logits, int values);

  bool replaces(size_t layer) const { return layer == linear || layer == gather; }
  // The linear layer's parameters, in torch's layout.
  void load(std::span<const float> weights, std::span<const float> bias);

  float logit(int action, Inputs values) const;
  // Adds to `gradients`, and to those of the weights and then the bias, which are at `parameters`.
  void backward(int action, float gradient, Inputs values, Inputs gradients,
                float* parameters) const;

  size_t linear = 0;  // an index among the layers
  size_t gather = 0;  // likewise

 private:
  struct Term {
    int place;    // of its cell in the features, or of the term itself in `other`
    int channel;  // of the linear layer's output, or -1 if the term is in `other`
  };

  std::span<const Term> terms_of(int action) const {
    return std::span(terms_).subspan(starts_[action], starts_[action + 1] - starts_[action]);
  }

  std::vector<Term> terms_;
  std::vector<size_t> starts_ = {0};  // by action, and then the end
  size_t channels_ = 0;               // of the features
  std::vector<float> weights_;
  std::vector<float> bias_;
};

}  // namespace pymcts::native

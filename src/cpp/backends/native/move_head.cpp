#include "backends/native/move_head.h"

#include <algorithm>
#include <numeric>

namespace pymcts::native {

std::optional<MoveHead> MoveHead::find(std::span<const Layer> layers, int logits, int values) {
  const auto readers = [&](int tensor) {
    return std::ranges::count(layers, tensor, &Layer::input) +
           std::ranges::count(layers, tensor, &Layer::other) + (tensor == values ? 1 : 0);
  };
  if (logits == 0 || readers(logits) != 0) return std::nullopt;
  const Layer& gather = layers[logits - 1];
  if (gather.kind != Layer::Kind::kGather || gather.input == 0) return std::nullopt;
  const Layer& linear = layers[gather.input - 1];
  const Shape& planes = linear.to;
  // With one vector of outputs for each cell, the whole layer costs no more than its legal part.
  if (linear.kind != Layer::Kind::kLinear || linear.relu || linear.other >= 0 ||
      planes.cells() == 1 || planes.channels <= kPadding || readers(gather.input) != 1) {
    return std::nullopt;
  }

  MoveHead head;
  head.linear = gather.input - 1;
  head.gather = logits - 1;
  head.channels_ = linear.from.channels;
  const size_t each = gather.sources.size() / gather.to.count();
  for (size_t first = 0; first < gather.sources.size(); first += each) {
    for (const int source : std::span(gather.sources).subspan(first, each)) {
      if (source >= planes.count()) {
        head.terms_.push_back({gather.second.place(source - planes.count()), -1});
      } else if (source >= 0) {
        const int cell = source % planes.cells();
        head.terms_.push_back({cell * linear.from.stride(), source / planes.cells()});
      }
    }
    head.starts_.push_back(head.terms_.size());
  }
  return head;
}

void MoveHead::load(std::span<const float> weights, std::span<const float> bias) {
  weights_.assign(weights.begin(), weights.end());
  bias_.assign(bias.begin(), bias.end());
}

float MoveHead::logit(int action, Inputs values) const {
  float sum = 0;
  for (const auto [place, channel] : terms_of(action)) {
    if (channel < 0) {
      sum += values.other[place];
      continue;
    }
    const float* features = values.features + place;
    sum += std::transform_reduce(features, features + channels_, &weights_[channel * channels_],
                                 bias_[channel]);
  }
  return sum;
}

void MoveHead::backward(int action, float gradient, Inputs values, Inputs gradients,
                        float* parameters) const {
  const auto add_scaled = [&](const float* from, float* to) {
    for (size_t i = 0; i < channels_; ++i) to[i] += gradient * from[i];
  };
  for (const auto [place, channel] : terms_of(action)) {
    if (channel < 0) {
      gradients.other[place] += gradient;
      continue;
    }
    add_scaled(&weights_[channel * channels_], gradients.features + place);
    add_scaled(values.features + place, parameters + channel * channels_);
    parameters[weights_.size() + channel] += gradient;
  }
}

}  // namespace pymcts::native

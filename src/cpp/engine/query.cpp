#include "engine/query.h"

#include <algorithm>
#include <bit>

#include "pymcts/hash.h"

namespace pymcts {

void Query::encode(const Search& search, float* observation, bool canonical) {
  search.list_moves(leaf);
  if (game_->observation_size > 0) game_->observe(leaf.state.get(), observation);
  if (canonical) canonicalise(observation);
}

void Query::canonicalise(float* observation) {
  original_.assign(observation, observation + game_->observation_size);
  const auto value = [&](int index) { return original_[index]; };
  form_ = &*std::ranges::max_element(game_->symmetries, [&](const auto& a, const auto& b) {
    return std::ranges::lexicographical_compare(a.observation, b.observation, {}, value, value);
  });
  std::ranges::transform(form_->observation, observation, value);

  legal_.assign(game_->spec.num_actions, 0);
  for (int move = 0; move < leaf.num_moves; ++move) legal_[leaf.actions[move]] = 1;
  columns_.clear();
  for (int column = 0; column < game_->spec.num_actions; ++column) {
    const int action = form_->actions[column];
    if (legal_[action] == 0) continue;
    leaf.actions[columns_.size()] = static_cast<Action>(action);
    columns_.push_back(static_cast<Action>(column));
  }
  leaf.num_moves = static_cast<int>(columns_.size());
}

uint64_t Query::hash(const float* observation) const {
  const std::span numbers(observation, game_->observation_size);
  return hash_bytes(std::as_bytes(numbers), hash_bytes(std::as_bytes(columns())));
}

uint64_t Query::checksum(const float* observation) const {
  uint64_t sum = 0;
  for (uint64_t i = 0; i < game_->observation_size; ++i) {
    sum += std::bit_cast<uint32_t>(observation[i]) * (2 * i + 1) * (2 * i + 1);
  }
  return sum % (uint64_t{1} << 53);
}

bool Query::read_logits(const float* logits) {
  std::ranges::transform(columns(), leaf.priors.begin(), [&](Action at) { return logits[at]; });
  leaf.exact_priors.clear();
  return softmax(leaf.priors.data(), leaf.num_moves);
}

bool Query::read_probabilities(const double* probabilities) {
  leaf.exact_priors.clear();
  for (int move = 0; move < leaf.num_moves; ++move) {
    const double probability = probabilities[columns()[move]];
    if (probability < 0) continue;
    leaf.actions[leaf.exact_priors.size()] = leaf.actions[move];
    leaf.priors[leaf.exact_priors.size()] = std::abs(static_cast<float>(probability));
    leaf.exact_priors.push_back(probability);
  }
  leaf.num_moves = static_cast<int>(leaf.exact_priors.size());
  return leaf.num_moves > 0;
}

void Query::write_record(const float* values, float* record) const {
  std::copy_n(leaf.priors.begin(), leaf.num_moves, std::copy_n(values, game_->value_size, record));
}

void Query::read_record(const float* record) {
  read_values(record);
  std::copy_n(record + game_->value_size, leaf.num_moves, leaf.priors.begin());
  leaf.exact_priors.clear();
}

}  // namespace pymcts

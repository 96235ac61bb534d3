#include "engine/request.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "pymcts/hash.h"

namespace pymcts {

uint64_t Request::key(std::span<const std::byte> input) const {
  if (!floats.empty()) input = std::as_bytes(std::span(floats));
  return hash_bytes(std::as_bytes(reply_columns()), input_hash ? *input_hash : hash_bytes(input));
}

void Request::read(const Reply& reply, int row) {
  const auto start = static_cast<size_t>(row);
  std::visit([&](auto values) { read_values(&values[start * reply.values_per_row]); },
             reply.values);
  leaf.exact_priors.clear();
  std::visit(
      [&](auto policies) {
        const auto* policy = &policies[reply.start(start, game_->spec.num_actions)];
        return reply.policy == Reply::Policy::kLogits ? read_logits(policy, !reply.starts.empty())
                                                      : read_probabilities(policy);
      },
      reply.policies);
}

template <class Real>
void Request::read_values(const Real* values) {
  const int players = game_->spec.num_players;
  if (game_->value_size < players) {
    leaf.returns[leaf.player] = values[0];
    leaf.returns[1 - leaf.player] = -values[0];
  } else {
    for (int i = 0; i < players; ++i) leaf.returns[(leaf.player + i) % players] = values[i];
  }
}

template <class Real>
void Request::read_logits(const Real* logits, bool only_legal) {
  const std::span legal = reply_columns();
  if (legal.empty()) return;
  float* const priors = leaf.priors.data();
  std::fill_n(priors + padded(legal.size()) - kLanes, kLanes,
              -std::numeric_limits<float>::infinity());
  if (only_legal) {
    std::copy_n(logits, legal.size(), priors);
  } else {
    const auto pick = [=](size_t move) { priors[move] = static_cast<float>(logits[legal[move]]); };
    size_t move = 0;
    for (; move + kLanes <= legal.size(); move += kLanes) {
      for (size_t lane = 0; lane < kLanes; ++lane) pick(move + lane);
    }
    for (; move < legal.size(); ++move) pick(move);
  }
}

template <class Real>
void Request::read_probabilities(const Real* probabilities) {
  for (int move = 0; move < leaf.num_moves; ++move) {
    const double probability = probabilities[reply_columns()[move]];
    if (probability < 0) continue;
    leaf.actions[leaf.exact_priors.size()] = leaf.actions[move];
    leaf.priors[leaf.exact_priors.size()] = std::abs(static_cast<float>(probability));
    leaf.exact_priors.push_back(probability);
  }
  leaf.num_moves = static_cast<int>(leaf.exact_priors.size());
}

void Request::write_record(float* record) const {
  for (int i = 0, seat = leaf.player; i < game_->value_size; ++i) {
    *record++ = static_cast<float>(leaf.returns[seat]);
    if (++seat == game_->spec.num_players) seat = 0;
  }
  std::copy_n(leaf.priors.begin(), leaf.num_moves, record);
}

void Request::read_record(const float* record) {
  read_values(record);
  std::copy_n(record + game_->value_size, leaf.num_moves, leaf.priors.begin());
  leaf.exact_priors.clear();
}

}  // namespace pymcts

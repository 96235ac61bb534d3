#pragma once

#include <cstdint>
#include <span>
#include <stdexcept>
#include <vector>

#include "search/search.h"

namespace pymcts {

// An evaluator gave something unusable. Reaches Python as pymcts.EvaluatorError.
struct EvaluatorError : std::runtime_error {
  using std::runtime_error::runtime_error;
};

// A leaf as an evaluator sees it: its row of a batch, and the way back from that row's answer.
class Query {
 public:
  explicit Query(const Game& game) : leaf(game), game_(&game) {}

  // Lists the leaf's moves and writes its observation. With `canonical`, that is the symmetric form
  // that is lexicographically largest, and the moves are sorted by their place in that form.
  void encode(const Search& search, float* observation, bool canonical);
  // Covers all that the answer depends on, so it is a sound cache key for any game.
  uint64_t hash(const float* observation) const;

  // For the audit, which computes it again from the row. Exact as a double.
  uint64_t checksum(const float* observation) const;

  // `values` starts with the mover's.
  template <class Real>
  void read_values(const Real* values) {
    const int players = game_->spec.num_players;
    if (game_->value_size < players) {
      leaf.returns[leaf.player] = values[0];
      leaf.returns[1 - leaf.player] = -values[0];
    } else {
      for (int i = 0; i < players; ++i) leaf.returns[(leaf.player + i) % players] = values[i];
    }
  }
  // Both take a number per action, and return false if no legal action is left possible.
  bool read_logits(const float* logits);
  // Used as they are, without normalising. A negative one closes its action.
  bool read_probabilities(const double* probabilities);

  // An answer as the cache holds it: the values, then the priors.
  size_t record_size() const { return game_->value_size + leaf.num_moves; }
  void write_record(const float* values, float* record) const;
  void read_record(const float* record);

  Leaf leaf;
  uint64_t serial = 0;   // among the leaves that its task has sent
  uint64_t audited = 0;  // the checksum of its observation, if there is an audit

 private:
  void canonicalise(float* observation);
  std::span<const Action> columns() const {
    return {form_ == nullptr ? leaf.actions.data() : columns_.data(),
            static_cast<size_t>(leaf.num_moves)};
  }

  const Game* game_;
  const Symmetry* form_ = nullptr;  // null unless canonical
  std::vector<Action> columns_;     // where the evaluator puts each move, under `form_`
  std::vector<float> original_;     // scratch
  std::vector<uint8_t> legal_;      // scratch
};

}  // namespace pymcts

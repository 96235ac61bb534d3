#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <stdexcept>
#include <variant>
#include <vector>

#include "search/search.h"

namespace pymcts {

// An evaluator gave something unusable. Reaches Python as pymcts.EvaluatorError.
struct EvaluatorError : std::runtime_error {
  using std::runtime_error::runtime_error;
};

// The answer to a batch, in memory that belongs to whoever gives it.
struct Reply {
  enum class Policy : uint8_t {
    kLogits,         // the priors are their softmax over the legal moves
    kProbabilities,  // used as they are, without normalising; a negative one closes its move
  };
  using Numbers = std::variant<std::span<const float>, std::span<const double>>;

  Policy policy = Policy::kLogits;
  Numbers policies;  // [rows, actions]
  Numbers values;    // [rows, values_per_row]; a row starts with the mover's value
  int values_per_row = 1;
  // If there are any, `policies` holds only the logits of the legal moves, and those of row i begin
  // at `starts[i]`. See Batch::list_legal.
  std::span<const int> starts = {};

  // Where a row begins in `policies`. The row after the last begins at their end.
  size_t start(size_t row, size_t actions) const {
    return starts.empty() ? row * actions : starts[row];
  }
};

// A leaf that waits for a backend, and the way from its row of the reply back into that leaf.
// Neighbours go to different threads, so each has its own cache lines. Aligning Leaf instead would
// align every Search too, and a new aligned block for each game fragments the heap.
class alignas(64) Request {
  const Game* game_;

 public:
  explicit Request(const Game& game) : game_(&game), leaf(game) {}

  // A hash of the input and the legal moves.
  uint64_t key(std::span<const std::byte> input) const;

  // The column of each of the leaf's moves in a whole row of logits.
  std::span<const Action> reply_columns() const {
    return {columns.empty() ? leaf.actions.data() : columns.data(),
            static_cast<size_t>(leaf.num_moves)};
  }

  // Takes the leaf's returns from its row, and the numbers of its moves.
  void read(const Reply& reply, int row);
  // Makes priors of those. False if no legal move is left possible. It is a step of its own, since
  // vector code must wait for numbers that have only just been written one by one.
  bool make_priors(const Reply& reply) {
    const bool are_logits = reply.policy == Reply::Policy::kLogits;
    return leaf.num_moves > 0 && (!are_logits || softmax(leaf.priors.data(), leaf.num_moves));
  }

  // An evaluated leaf as the cache holds it: the values, then the priors.
  size_t record_size() const { return game_->value_size + leaf.num_moves; }
  void write_record(float* record) const;
  void read_record(const float* record);

  // The first brings in the members that most leaves use. The second follows their pointers.
  void prefetch_members() const { prefetch_lines<5>(this); }
  void prefetch_arrays() const {
    prefetch<2>(leaf.actions.data(), leaf.num_moves);
    prefetch<4>(leaf.priors.data(), leaf.num_moves);
  }

  Request* next_answered = nullptr;  // in its slot's list of those that await their backup
  bool was_merged = false;           // whether its answer came from an equal request's row
  int slot = 0;                      // of the scheduler: whose tree it comes from
  // For each of the leaf's moves, its column in the reply. Empty if that is its action.
  std::vector<Action> columns;
  // The input, if its row holds bytes and these numbers do not fit them. Otherwise empty.
  std::vector<float> floats;
  std::optional<uint64_t> input_hash;  // if the backend has a quicker way to it than from the input
  Leaf leaf;

  uint64_t serial = 0;    // for the audit: counts the leaves that its task has sent
  uint64_t checksum = 0;  // likewise: of its input

 private:
  template <class Real>
  void read_values(const Real* values);
  template <class Real>
  void read_logits(const Real* logits, bool only_legal);
  template <class Real>
  void read_probabilities(const Real* probabilities);
};

}  // namespace pymcts

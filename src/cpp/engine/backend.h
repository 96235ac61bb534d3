// The seam between the trees and whatever judges their leaves. src/cpp/backends/ has the backends.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <numeric>
#include <span>
#include <stdexcept>
#include <string>
#include <utility>
#include <vector>

#include "engine/interruption.h"
#include "engine/request.h"
#include "search/search.h"

namespace pymcts {

// Takes requests, and fills in replies. For each new leaf, the scheduler calls
//
//   prepare   on the thread that owns the tree, to make a request of the leaf
//   evaluate  in the workers; or else the caller gets the batch, and gives a reply
//   read      on the thread that owns the tree, to bring one row of that reply into the leaf
//
// Many threads call these at once, each for requests of its own.
class Backend {
 public:
  enum class Mode : uint8_t {
    // `evaluate` gets each leaf as soon as it is found, on the thread that found it.
    kEachLeaf,
    // As kEachLeaf, unless there is only one tree. Then its leaves are batched, so that one thread
    // can select leaves while the others evaluate.
    kEachLeafOrShared,
    // The leaves of all trees form a batch, and `evaluate` gets a few of its rows at a time.
    kBatchesInWorkers,
    // Scheduler::take hands out such batches, and Scheduler::give takes their replies.
    kBatchesInCaller,
  };

  // What `prepare` writes for each request: an array, described as in Python's buffer protocol.
  struct Input {
    std::vector<int> shape = {0};
    std::string format = "f";
    size_t item_size = sizeof(float);

    size_t bytes() const {
      return std::accumulate(shape.begin(), shape.end(), item_size, std::multiplies());
    }
  };

  struct Traits {
    Mode mode = Mode::kEachLeaf;
    Input input = {};
    // The columns of Reply::values. With 0 there is no Reply: `evaluate` writes into the leaves.
    // Only the two modes that always batch can have a Reply, and the caller must give one.
    int values_per_row = 0;
    // The most rows in one call of `evaluate`. It is fixed, so that no result depends on `threads`.
    int rows_per_call = 1;
    // Whether the input and the legal moves decide the Reply, so that it may be cached and shared.
    // The cache keeps only priors and returns, and a hit does not pass through `read`.
    bool cacheable = false;
  };

  // Consecutive rows of a batch. The arrays begin with the first of them.
  struct Rows {
    std::span<Request* const> requests;
    const std::byte* inputs = nullptr;
    float* logits = nullptr;               // [rows, actions]
    float* values = nullptr;               // [rows, values_per_row]
    Interruption* interruption = nullptr;  // for a backend whose one call may take long
  };

  explicit Backend(Traits traits) : traits(std::move(traits)) { check(this->traits); }
  virtual ~Backend() = default;

  // Finds the position that the leaf's path leads to. If that needs an evaluation, writes `input`
  // and lists the moves that are to get priors. The default steps the game, and writes no input.
  virtual void prepare(const Search& search, Request& request, std::byte* /*input*/) const {
    Leaf& leaf = request.leaf;
    search.examine(leaf);
    if (traits.values_per_row == 0) return;
    search.reopen_if_truncated(leaf);
    if (leaf.kind == Leaf::Kind::kOpen) search.list_moves(leaf);
  }
  virtual void evaluate(const Rows& /*rows*/) const {}
  virtual void read(const Reply& reply, int row, Request& request) const {
    request.read(reply, row);
  }
  // Something that the user should be told since the last call, or null.
  virtual const char* take_warning() { return nullptr; }

  const Traits traits;

 private:
  static void check(const Traits& traits) {
    const bool in_caller = traits.mode == Mode::kBatchesInCaller;
    if (traits.values_per_row > 0 && !in_caller && traits.mode != Mode::kBatchesInWorkers) {
      throw std::invalid_argument("a backend that gives a reply must take batches");
    }
    if (traits.values_per_row == 0 && (in_caller || traits.cacheable)) {
      throw std::invalid_argument("a backend that is cached or runs in the caller needs a reply");
    }
  }
};

}  // namespace pymcts

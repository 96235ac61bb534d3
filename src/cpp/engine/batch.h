#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "engine/request.h"

namespace pymcts {

// The requests that wait for one reply.
//
// Each tree that takes part owns a range of the entries, its *part*, and writes their inputs to
// the same range of `inputs`. So no thread waits for another, and the order is always the same.
// Afterwards, `assign_rows` packs the distinct inputs into the *rows* that the backend sees.
class Batch {
 public:
  struct Part {
    int slot;  // of the scheduler: whose tree this is
    int first;
    int capacity;
    int waiting = 0;  // entries, from `first` on
    bool task_ended = false;
    bool has_floats = false;  // whether any waiting entry does: see Request::floats
  };

  // What the serial steps need of a request, kept compact so that they stay quick.
  struct Entry {
    uint64_t key = 0;
    float* record = nullptr;  // where the cache wants the answer
    Request* request = nullptr;
    int input = 0;  // the index at which its input was written
    int row = 0;
    uint32_t record_size = 0;
    bool merged = false;  // shares the row of an earlier entry
  };

  Batch(int capacity, size_t input_bytes);

  void add_part(int slot, int capacity);
  // Gives each waiting entry a row. With `merge`, entries with equal keys share one.
  void assign_rows(bool merge);
  // Fills `legal_starts`, and returns the place of each row's legal moves in [rows, actions]
  // logits.
  std::span<const int> list_legal(int actions);
  void clear();

  // Of an entry until `assign_rows`, and of a row from then on.
  std::span<std::byte> input(int index) const {
    return {inputs + index * input_bytes_, input_bytes_};
  }
  // A part's waiting entries come first, and then its free ones.
  std::span<Entry> entries(const Part& part) {
    return std::span(entries_).subspan(part.first, part.capacity);
  }
  std::span<Entry> waiting(const Part& part) { return entries(part).first(part.waiting); }
  // Calls `visit(part, entry)` for all that wait.
  template <class Visit>
  void for_each_waiting(Visit visit) {
    for (const Part& part : parts) {
      for (Entry& entry : waiting(part)) visit(part, entry);
    }
  }

  std::byte* inputs = nullptr;  // room for `capacity` of them; not owned
  std::vector<Part> parts;
  int rows = 0;
  bool has_floats = false;        // whether any waiting entry has floats
  std::vector<int> legal_starts;  // by row, and then their end; empty until `list_legal`

  // A reply that waits until the batch is next refilled, and room for its numbers.
  Reply reply;
  std::vector<float> logits;
  std::vector<float> values;

 private:
  bool is_packed() const;
  Entry* find_equal(Entry& entry);

  size_t input_bytes_;
  std::vector<Entry> entries_;
  std::vector<Entry*> by_key_;  // an open-addressed table of this batch's distinct entries
  std::vector<int> row_of_;     // by input; -1 unless it waits and is distinct
  std::vector<int> legal_places_;
};

}  // namespace pymcts

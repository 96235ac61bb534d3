#pragma once

#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <memory>

#include "search/prefetch.h"

namespace pymcts {

// Evaluations by key, in a fixed amount of memory: a ring of floats in which the oldest go first,
// and a direct-mapped index into it. Pages are touched only as it fills.
//
// Any number of threads may `find`, or write to what `reserve` gave them, but not both at once.
class Cache {
 public:
  explicit Cache(size_t bytes);

  // Null if absent.
  const float* find(uint64_t key, size_t size) const {
    const Entry& entry = index_[entry_of(key)];
    const size_t offset = entry.position & (capacity_ - 1);
    const bool hit =
        entry.key == key && written_ - entry.position <= capacity_ && offset + size <= capacity_;
    return hit ? &ring_[offset] : nullptr;
  }

  void prefetch_entry(uint64_t key) const { prefetch_lines<1>(&index_[entry_of(key)]); }

  // Starts a group of reservations that will not overwrite each other.
  void begin_batch() { batch_start_ = written_; }
  // Room that the caller must fill before the next `find`. Null if the batch has filled the ring.
  float* reserve(uint64_t key, size_t size);

  void clear() { written_ += 2 * capacity_; }

 private:
  struct Entry {
    uint64_t key;
    uint64_t position;  // what `written_` was
  };
  struct Free {
    void operator()(void* memory) const { std::free(memory); }
  };
  template <class T>
  using Zeroed = std::unique_ptr<T[], Free>;

  size_t entry_of(uint64_t key) const { return key & (entries_ - 1); }

  size_t capacity_;  // floats; a power of two
  size_t entries_;   // likewise
  Zeroed<float> ring_;
  Zeroed<Entry> index_;
  uint64_t written_;
  uint64_t batch_start_ = 0;
};

}  // namespace pymcts

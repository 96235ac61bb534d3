#include "engine/cache.h"

#include <algorithm>
#include <bit>
#include <new>

namespace pymcts {

Cache::Cache(size_t bytes)
    : capacity_(std::bit_floor(std::max<size_t>(bytes * 4 / 5 / sizeof(float), 16))),
      entries_(capacity_ / 16),
      ring_(static_cast<float*>(std::calloc(capacity_, sizeof(float)))),
      index_(static_cast<Entry*>(std::calloc(entries_, sizeof(Entry)))),
      written_(2 * capacity_) {  // so that a zeroed entry counts as overwritten
  if (!ring_ || !index_) throw std::bad_alloc();
}

float* Cache::reserve(uint64_t key, size_t size) {
  const size_t before_end = capacity_ - (written_ & (capacity_ - 1));
  const uint64_t position = size <= before_end ? written_ : written_ + before_end;
  if (position + size - batch_start_ > capacity_) return nullptr;
  index_[entry_of(key)] = {key, position};
  written_ = position + size;
  return &ring_[position & (capacity_ - 1)];
}

}  // namespace pymcts

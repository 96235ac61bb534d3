#pragma once

#include <algorithm>
#include <cstdint>
#include <cstdlib>
#include <limits>
#include <new>
#include <type_traits>
#include <utility>

#include "search/prefetch.h"

namespace pymcts {

using Index = uint32_t;
inline constexpr Index kNone = std::numeric_limits<Index>::max();

// A growing array of plain data. Unlike std::vector it leaves new items uninitialised, and grows
// by realloc, which remaps a large block instead of copying it. Growth invalidates references.
template <class T>
class Pool {
  static_assert(std::is_trivially_copyable_v<T>);

 public:
  Pool() = default;
  Pool(Pool&& other) noexcept { swap(other); }
  Pool& operator=(Pool&& other) noexcept {
    swap(other);
    return *this;
  }
  ~Pool() { std::free(items_); }

  // Appends `count` items, and returns the index of the first.
  Index grow(size_t count) {
    if (size_ + count > capacity_) [[unlikely]] {
      reserve(size_ + count);
    }
    return std::exchange(size_, static_cast<Index>(size_ + count));
  }
  void clear() { size_ = 0; }

  T& operator[](size_t index) { return items_[index]; }
  const T& operator[](size_t index) const { return items_[index]; }
  T* at(size_t index) { return items_ + index; }
  const T* at(size_t index) const { return items_ + index; }
  size_t size() const { return size_; }
  size_t bytes() const { return size_ * sizeof(T); }

  // So many cache lines of its first items, and of the room after its last.
  template <size_t kLines>
  void prefetch_first() const {
    prefetch<kLines>(items_, size_);
  }
  template <size_t kLines>
  void prefetch_room() const {
    prefetch_lines<kLines>(items_ + size_);
  }

 private:
  void reserve(size_t needed) {
    const size_t capacity =
        std::min<size_t>(std::max({needed, 2 * size_t{capacity_}, size_t{64}}), kNone);
    void* items = needed < kNone ? std::realloc(items_, capacity * sizeof(T)) : nullptr;
    if (items == nullptr) throw std::bad_alloc();
    items_ = static_cast<T*>(items);
    capacity_ = static_cast<Index>(capacity);
  }

  void swap(Pool& other) noexcept {
    std::swap(items_, other.items_);
    std::swap(size_, other.size_);
    std::swap(capacity_, other.capacity_);
  }

  T* items_ = nullptr;
  Index size_ = 0;
  Index capacity_ = 0;
};

}  // namespace pymcts

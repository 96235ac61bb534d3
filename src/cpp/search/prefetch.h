#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>

namespace pymcts {

inline constexpr size_t kCacheLine = 64;

// Starts to bring memory into this core's cache. It is only a hint, so any address will do.
template <size_t kLines>
void prefetch_lines([[maybe_unused]] const void* start) {
#ifdef __GNUC__
#pragma GCC unroll 16
  for (size_t line = 0; line < kLines; ++line) {
    const uintptr_t address = reinterpret_cast<uintptr_t>(start) + line * kCacheLine;
    // NOLINTNEXTLINE(performance-no-int-to-ptr): it may lie outside the object
    __builtin_prefetch(reinterpret_cast<const void*>(address));
    asm volatile("");  // Otherwise gcc drops a loop that only prefetches.
  }
#endif
}

// At most `kLines` of an array. It has no loop, whose end no processor could predict.
template <size_t kLines, class T>
void prefetch(const T* items, size_t count = 1) {
  const auto first = reinterpret_cast<uintptr_t>(items);
  const size_t last = std::max<size_t>(count * sizeof(T), 1) - 1;
  for (size_t line = 0; line < kLines; ++line) {
    // NOLINTNEXTLINE(performance-no-int-to-ptr): it may lie outside the object
    prefetch_lines<1>(reinterpret_cast<const void*>(first + std::min(line * kCacheLine, last)));
  }
}

}  // namespace pymcts

#pragma once

#include <cstddef>
#include <cstdint>

namespace pymcts {

// Starts to bring memory into this core's cache. It is only a hint, so any address will do.
inline void prefetch([[maybe_unused]] const void* start, [[maybe_unused]] size_t bytes = 1) {
#ifdef __GNUC__
  constexpr uintptr_t kLine = 64;
  const auto first = reinterpret_cast<uintptr_t>(start);
  for (uintptr_t line = first & ~(kLine - 1); line < first + bytes; line += kLine) {
    // NOLINTNEXTLINE(performance-no-int-to-ptr): it may lie outside the object
    __builtin_prefetch(reinterpret_cast<const void*>(line), 0, 2);
    asm volatile("");  // Otherwise gcc drops a loop that only prefetches.
  }
#endif
}

}  // namespace pymcts

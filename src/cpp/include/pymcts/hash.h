#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <span>

#include "pymcts/random.h"

namespace pymcts {

// A quick 64-bit hash for tables; not for use against an adversary.
inline uint64_t hash_bytes(std::span<const std::byte> bytes, uint64_t seed = 0) {
  // The seed is mixed first, or a small one could cancel against the same bits of the data.
  uint64_t hash = mix(seed, 0x4b33a62ed433d4a3) ^ mix(bytes.size() + 1, 0x9e3779b97f4a7c15);
  std::array<uint64_t, 2> words{};
  const auto absorb = [&] { hash = mix(words[0] ^ 0x8bb84b93962eacc9, words[1] ^ hash); };
  for (; bytes.size() >= sizeof words; bytes = bytes.subspan(sizeof words)) {
    std::memcpy(words.data(), bytes.data(), sizeof words);
    absorb();
  }
  words = {};
  if (!bytes.empty()) std::memcpy(words.data(), bytes.data(), bytes.size());
  absorb();
  return mix(hash, 0x2d358dccaa6c78a5);
}

}  // namespace pymcts

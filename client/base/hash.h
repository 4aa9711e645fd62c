// Hashes that are the same in every process and every release. Abseil's are seeded anew each time.
#pragma once

#include <cstdint>
#include <string_view>

namespace podreg::internal {

// SplitMix64's finalizer, in three steps. The first distributes over XOR, and the last leaves the
// top 31 bits as they are.
inline uint64_t ScrambleFirst(uint64_t x) { return x ^ (x >> 30U); }
inline uint64_t ScrambleMiddle(uint64_t x) {
  x *= 0xbf58476d1ce4e5b9U;
  return (x ^ (x >> 27U)) * 0x94d049bb133111ebU;
}
inline uint64_t ScrambleLast(uint64_t x) { return x ^ (x >> 31U); }
inline uint64_t Scramble(uint64_t x) { return ScrambleLast(ScrambleMiddle(ScrambleFirst(x))); }

// FNV-1a, scrambled.
inline uint64_t StableHash(std::string_view text) {
  uint64_t hash = 0xcbf29ce484222325U;
  for (const char c : text) hash = (hash ^ static_cast<unsigned char>(c)) * 0x100000001b3U;
  return Scramble(hash);
}

}  // namespace podreg::internal

// What a registry's indexes and snapshots note for it.
#pragma once

#include <atomic>
#include <cstdint>

namespace podreg::internal {

// Shared by a registry's indexes, so that they go on when one ends. RegistryStats describes them.
struct Counters {
  std::atomic<uint64_t> events = 0;
  std::atomic<uint64_t> relists = 0;
  std::atomic<uint64_t> errors = 0;
  std::atomic<uint64_t> skipped_entries = 0;
  std::atomic<uint64_t> revision = 1;
  // Set when a plan is made from a lookup's snapshot, which has no policy.
  std::atomic<bool> lacks_policies = false;
};

}  // namespace podreg::internal

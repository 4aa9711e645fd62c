// The built-in backends' hold on the snapshots that they have handed out.
#pragma once

#include "podreg/registry/snapshot.h"

namespace podreg::internal {

class SnapshotControl {
 public:
  static void SetCurrent(const Snapshot& snapshot, bool current) {
    snapshot.state_->current.store(current, std::memory_order_release);
  }

  // Whether IsCurrent was called since the last time that this was.
  static bool TakeUsed(const Snapshot& snapshot) { return snapshot.state_->used.exchange(false); }
};

}  // namespace podreg::internal

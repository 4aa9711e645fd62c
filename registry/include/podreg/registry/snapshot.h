// The live nodes of one service at one moment.
#pragma once

#include <atomic>
#include <cstddef>
#include <memory>
#include <utility>
#include <vector>

#include "podreg/registry/service.h"

namespace podreg {

namespace internal {
class SnapshotControl;
}  // namespace internal

// A range of Service, one for each version, sorted by version, node id and namespace. Immutable and
// cheap to copy, so any thread may read it, for as long as it likes. A moved-from one must not be
// read. Hold it in a variable: before C++23, `for (auto& v : GetService(name).value())` dangles.
class Snapshot {
 public:
  // An empty one.
  Snapshot() : Snapshot(std::vector<Service>()) {}
  // For backends. It sorts `versions`.
  explicit Snapshot(std::vector<Service> versions);

  // The first call, on any copy, takes time in proportion to the nodes.
  const std::vector<Service>& versions() const;
  auto begin() const { return versions().begin(); }
  auto end() const { return versions().end(); }
  size_t size() const { return versions().size(); }
  bool empty() const;
  const Service& operator[](size_t index) const { return versions()[index]; }

  // True if GetService would still give this. It takes no lock, and counts as a lookup in keeping
  // the watch alive. Always false with a backend of your own.
  bool IsCurrent() const {
    if (!flags_->used.load(std::memory_order_relaxed)) {
      flags_->used.store(true, std::memory_order_relaxed);
    }
    return flags_->current.load(std::memory_order_acquire);
  }

 private:
  friend class internal::SnapshotControl;

  struct Flags {
    std::atomic<bool> current = false;
    std::atomic<bool> used = false;
  };

  struct Contents;

  explicit Snapshot(std::shared_ptr<Flags> flags) : flags_(std::move(flags)) {}
  Contents& contents() const;

  std::shared_ptr<Flags> flags_;
};

}  // namespace podreg

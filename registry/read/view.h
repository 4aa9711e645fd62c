// Joins stores of pods to one node index, through a pod map each.
#pragma once

#include <atomic>
#include <memory>
#include <string>
#include <vector>

#include "podreg/registry/registry.h"
#include "registry/read/node_index.h"
#include "registry/sources/pod_access.h"

namespace podreg::internal {

// Shared by a registry's views, so that they go on when a view ends.
struct Counters {
  std::atomic<uint64_t> events = 0;
  std::atomic<uint64_t> relists = 0;
  std::atomic<uint64_t> errors = 0;
  std::atomic<uint64_t> skipped_entries = 0;
};

// Thread-safe once it is started.
class View {
 public:
  View();
  ~View();

  // Follows the pods that have an entry for `service`, or any entry if it is empty.
  absl::Status Start(PodAccess& pods, const RegistryOptions& options, const std::string& service,
                     const std::shared_ptr<Counters>& counters);

  // Never NotFound or InvalidArgument, which would pass for an answer.
  absl::Status WaitForSync(const CallOptions& call) const;

  HealthReport health() const;
  // A pod may come once for each dialect.
  std::vector<ObjectPtr> Pods() const;
  NodeIndex& index() { return index_; }

 private:
  class EntryReader;

  NodeIndex index_;
  std::vector<std::unique_ptr<EntryReader>> readers_;
  mutable std::atomic<bool> synced_ = false;
};

}  // namespace podreg::internal

// All that a registry needs from a cluster. The two built-in backends differ only in this.
#pragma once

#include <chrono>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "registry/format/pod_edit.h"
#include "watcher/cache/pool.h"

namespace podreg::internal {

// Which pods to read, and how much of each.
struct PodQuery {
  std::string label_selector{};
  bool ports = false;
};

// Thread-safe.
class PodAccess {
 public:
  virtual ~PodAccess() = default;

  // Stores that do not overlap, and hold at least the pods in view that match. Each has no
  // transform, or one that `transform` made for it alone.
  virtual absl::StatusOr<std::vector<std::shared_ptr<Store>>> AcquireStores(
      const PodQuery& query, const std::function<NamedTransform()>& transform) = 0;

  // How many watches one call of AcquireStores can start.
  virtual size_t WatchesPerSelector() const { return 1; }

  // What `transform` makes of at least the pods in view that match.
  virtual absl::StatusOr<std::vector<ObjectPtr>> ListPods(
      const PodQuery& query, const std::function<ObjectPtr(ObjectPtr)>& transform,
      const CallOptions& call) = 0;

  // Such as "in namespace shop".
  virtual std::string DescribeScope() const = 0;

  // "NAMESPACE/NAME".
  virtual std::string OwnPodName() const = 0;

  // When this process's container was made, if it is in one.
  virtual std::chrono::system_clock::time_point OwnContainerCreation() const { return {}; }

  // NotFound, and only that, if the pod is gone or a successor has its name.
  virtual absl::StatusOr<ObjectPtr> ReadOwnPod(const CallOptions& call) = 0;

  // Fails with FailedPrecondition or Aborted unless the pod has the uid of `current`, and its
  // values under the keys that the patch changes.
  virtual absl::StatusOr<ObjectPtr> PatchOwnPod(const Object& current, const PodPatch& patch,
                                                const CallOptions& call) = 0;

  // A store that holds at least the own pod.
  virtual absl::StatusOr<std::shared_ptr<Store>> AcquireOwnPodStore() = 0;
};

}  // namespace podreg::internal

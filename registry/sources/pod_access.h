// All that a registry needs from a cluster. The two built-in backends differ only in this.
#pragma once

#include <chrono>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "registry/dialects/pod_edit.h"
#include "registry/sources/service_access.h"
#include "registry/state/decoded_pod.h"
#include "watcher/cache/store.h"

namespace podreg::internal {

using PodStore = StoreOf<DecodedPod>;

// Which entries to read.
struct EntryQuery {
  std::vector<Dialect> dialects{};
  // Empty for any.
  std::string key_name{};
  // With it, only the pods that have the labels of the first dialect.
  bool by_label = true;
  bool ports = false;

  std::string LabelSelector() const {
    return by_label ? FormatOf(dialects.front()).LabelSelector(key_name) : "";
  }

  // Each has a state of its own, and is for one store or list.
  PodStore::Decoder NewDecoder(ZoneOfMachine zone_of = {}) const {
    return
        [decoder = std::make_shared<PodDecoder>(dialects, key_name, std::move(zone_of))](
            const ObjectPtr& pod, const DecodedPod* held) { return decoder->Decode(*pod, held); };
  }
};

// Thread-safe.
class PodAccess {
 public:
  virtual ~PodAccess() = default;

  // Stores that do not overlap, and hold at least the pods in view that match.
  virtual absl::StatusOr<std::vector<std::shared_ptr<PodStore>>> AcquireStores(
      const EntryQuery& query) = 0;

  // The same pods, from fresh lists.
  virtual absl::StatusOr<std::vector<PodStore::ItemPtr>> ListPods(const EntryQuery& query,
                                                                  const CallOptions& call) = 0;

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

  // Those of the same cluster and namespaces.
  virtual std::shared_ptr<ServiceAccess> Services() = 0;
};

}  // namespace podreg::internal

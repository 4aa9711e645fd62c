// What each pod of a store has announced, and the difference that an event makes to it.
#pragma once

#include <memory>
#include <span>
#include <vector>

#include "registry/read/decoded_pod.h"
#include "registry/read/view.h"
#include "watcher/cache/pool.h"

namespace podreg::internal {

// For an informer, so that it holds a DecodedPod in place of each pod.
NamedTransform DecodingTransform(const std::vector<Dialect>& dialects, std::string_view service);

// Thread-safe.
class PodMap {
 public:
  struct Settings {
    std::vector<Dialect> dialects{};
    std::string service{};
    bool include_not_ready = false;
    bool include_cordoned = false;
    // Gets the changes to live entries. Without one, the pods are only kept, and nothing is logged.
    NodeIndex* index = nullptr;
    std::shared_ptr<Counters> counters{};
  };

  // If `store` transforms, it must be with the DecodingTransform of these settings.
  PodMap(std::shared_ptr<Store> store, Settings settings);

  Store& store() const { return attachment_.store(); }

  // Appends the pods that have an entry.
  void List(std::vector<DecodedPodPtr>& out) const;

 private:
  void Apply(std::span<const ObjectChange> changes, ChangeCause cause);
  // Null stands for a pod that is not there.
  void Diff(const DecodedPod* before, const DecodedPod* after, EntryChanges& out) const;
  LiveEntryPtr IfLive(const DecodedPod* pod, const DecodedEntry* entry) const;

  const Settings settings_;
  mutable Mutex mutex_;
  // Null if the store has decoded its pods.
  const std::unique_ptr<PodDecoder> decoder_ ABSL_PT_GUARDED_BY(mutex_);
  // Each is a DecodedPod.
  ObjectSet<ObjectPtr> pods_ ABSL_GUARDED_BY(mutex_);
  // Last: it calls the listener at once, and must detach it first.
  Store::Attachment attachment_;
};

}  // namespace podreg::internal

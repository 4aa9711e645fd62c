// Which pod has each IP address.
#pragma once

#include <array>
#include <atomic>
#include <list>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "client/base/worker.h"
#include "registry/sources/node_zones.h"
#include "registry/sources/own_pod.h"

namespace podreg::daemon {

struct CallingPod {
  std::string namespace_name{};
  std::string name{};
  std::string zone{};
  bool is_sibling = false;
  // With either, the address may have passed to a pod that is yet to be reported. The first is that
  // its status says that nothing in it runs, and the second is as Object::pod_silent.
  bool is_idle = false;
  bool is_silent = false;
};

struct DirectoryOptions {
  // They must have been through SetUpClient. Its namespaces are those that podregd serves.
  RegistryOptions registry{};
  // Where else callers are looked for, if podregd serves several and may not read all.
  std::vector<std::string> other_namespaces{};
  // Those of the other replicas, in podregd's own namespace. With none, it has no sibling.
  Metadata sibling_labels{};
  // Whether it cannot do without the pods of the namespaces that are served.
  bool is_needed = false;
  // It must be quick.
  std::function<void(const HealthReport&)> on_health{};
};

// It leaves out the pods that have finished, those that use their machine's address, and podregd's
// own, from which only a sidecar would call. No lookup costs a request. Thread-safe.
class PodDirectory {
 public:
  PodDirectory(DirectoryOptions options, std::shared_ptr<const internal::NodeZones> zones);

  // Call it once. It does not wait for the first sync.
  absl::Status Start();

  std::optional<CallingPod> At(const std::string& ip) const;
  // Whether some pod has been given a machine, and no address yet.
  bool ExpectsAnAddress() const;
  // Whether it lacks the right to look in every namespace, though podregd serves several.
  bool is_partial() const { return is_partial_; }
  HealthReport health() const { return health_.report(); }

 private:
  // IPv4 is in its IPv6 form. All zeros is none.
  using Ip = std::array<uint8_t, 16>;

  // An item of a store.
  struct Pod {
    std::string space;
    std::string own_name;
    // Its label's. Without that, `machine` has it.
    std::string zone;
    internal::MachineId machine;
    std::array<Ip, 2> ips;
    // The resourceVersion at which it got them, or 0 if that was before the first list. Of two pods
    // that are listed with one address, it belongs to the later by this, and then by its start.
    uint64_t got_ips;
    uint32_t started;
    bool is_sibling;
    bool is_idle;
    bool is_silent;

    std::string_view namespace_name() const { return space; }
    std::string_view name() const { return own_name; }
    static std::string_view uid() { return {}; }
    bool SameState(const Pod& other) const { return *this == other; }
    bool operator==(const Pod&) const = default;
  };
  using Pods = internal::StoreOf<Pod>;

  static Ip Parse(std::string_view text);
  Pods::ItemPtr Decode(const Object& pod, const Pod* held) const;
  // Until it knows whether it may read every namespace.
  void ChooseWatches(size_t source, const std::stop_token& stop);
  absl::Status Watch(const std::string& namespace_name, bool is_needed);
  void OnChanges(std::span<const Pods::Change> changes);
  void SetHealth(size_t source, const HealthReport& health);

  const DirectoryOptions options_;
  const std::shared_ptr<const internal::NodeZones> zones_;
  const internal::OwnPod own_;

  std::atomic<bool> is_partial_ = false;

  // Held until the owner has heard of a change.
  internal::Mutex health_mutex_;
  internal::SourceHealth health_;

  // Taken after a store's, which keeps the pods alive.
  mutable internal::Mutex mutex_;
  absl::flat_hash_map<Ip, absl::InlinedVector<const Pod*, 1>> by_ip_ ABSL_GUARDED_BY(mutex_);
  size_t without_ip_ ABSL_GUARDED_BY(mutex_) = 0;

  // They belong to the worker, if that runs.
  std::list<Pods::Attachment> watches_;
  internal::Worker chooser_;
};

}  // namespace podreg::daemon

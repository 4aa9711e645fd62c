// The Deployments of a namespace and their ready replicas, answered from memory.
#pragma once

#include <functional>
#include <memory>
#include <stop_token>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "podreg/client/client.h"
#include "podreg/watcher/subscription.h"

namespace podreg {

struct Deployment {
  // "NAMESPACE/NAME" in a cache of all namespaces.
  std::string name{};
  int replicas = 0;
  int ready_replicas = 0;

  bool operator==(const Deployment&) const = default;
};

struct DeploymentEvent {
  enum class Type { kAdded, kModified, kDeleted };

  Type type = Type::kAdded;
  Deployment deployment{};

  bool operator==(const DeploymentEvent&) const = default;
};

struct DeploymentCacheOptions {
  // Empty means the client's default namespace.
  std::string namespace_name{};
  // If positive, everything is listed again this often. The cache is correct without it.
  Duration relist_period{};
  // Bounds the wait for the first list.
  CallOptions call{};
};

// Thread-safe. Copies share one cache, which runs until the last copy and subscription are gone.
class [[nodiscard]] DeploymentCache {
 public:
  // Blocks until the first list has arrived, or returns why it did not.
  static absl::StatusOr<DeploymentCache> Open(const std::shared_ptr<Client>& client,
                                              const DeploymentCacheOptions& options = {});

  // Moving copies, so that no cache is ever left empty.
  DeploymentCache(const DeploymentCache&) = default;
  DeploymentCache& operator=(const DeploymentCache&) = default;

  absl::StatusOr<Deployment> Get(std::string_view name) const;

  // Sorted by namespace and name.
  std::vector<Deployment> List() const;

  // {"NAME": READY_REPLICAS, ...}
  std::string ToJson() const;

  // Reports the deployment if it exists, and then each change to its counts. An empty name means
  // every deployment. The callback runs on the subscription's thread.
  absl::StatusOr<Subscription> Watch(std::string_view name,
                                     std::function<void(const DeploymentEvent&)> callback) const;

  // Blocks until the deployment exists with at least `replicas` ready. DeadlineExceeded says what
  // state it was in.
  absl::Status WaitForReady(std::string_view name, int replicas, Deadline deadline,
                            const std::stop_token& stop = {}) const;

  HealthReport health() const;

 protected:
  struct State;
  explicit DeploymentCache(std::shared_ptr<State> state) : state_(std::move(state)) {}

  std::shared_ptr<State> state_;
};

// A DeploymentCache that a test fills by hand. It needs no server.
class [[nodiscard]] MemoryDeploymentCache : public DeploymentCache {
 public:
  MemoryDeploymentCache();

  // Adds or changes it.
  void Set(const Deployment& deployment) const;
  void Remove(std::string_view name) const;
};

}  // namespace podreg

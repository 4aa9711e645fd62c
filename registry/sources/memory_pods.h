// Pods in memory, for tests.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>

#include "client/base/mutex.h"
#include "registry/format/directions.h"
#include "registry/sources/memory_services.h"
#include "registry/sources/pod_access.h"

namespace podreg::internal {

inline constexpr const char* kMemoryNamespace = "default";

struct MemoryPod {
  std::string uid{};
  std::string ip{};
  // As Object::pod_ports().
  std::string ports{};
  // Only their order has a meaning.
  uint32_t created = 0;
  bool ready = true;
  uint32_t ready_since = UnixNow();
  std::map<std::string, std::string> labels{};
  std::map<std::string, std::string> annotations{};
};

// Plays the API server: it keeps the pods and writes each change straight into one store.
// Thread-safe.
class MemoryPods {
 public:
  MemoryPods() { store_->Replace({}); }

  const std::shared_ptr<Store>& store() const { return store_; }
  const std::shared_ptr<MemoryServices>& services() const { return services_; }

  absl::StatusOr<ObjectPtr> Add(const std::string& name, const std::optional<std::string>& ip,
                                std::string ports = "");
  absl::StatusOr<ObjectPtr> Change(const std::string& name,
                                   const std::function<absl::Status(MemoryPod&)>& change);
  absl::Status Remove(const std::string& name);

 private:
  std::string UnusedIp() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  ObjectPtr Publish(const std::string& name, const MemoryPod& pod)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  const std::shared_ptr<Store> store_ = std::make_shared<Store>();
  const std::shared_ptr<MemoryServices> services_ = std::make_shared<MemoryServices>();
  Mutex mutex_;
  std::map<std::string, MemoryPod> pods_ ABSL_GUARDED_BY(mutex_);
  uint64_t version_ ABSL_GUARDED_BY(mutex_) = 0;
  std::set<std::string> used_ips_ ABSL_GUARDED_BY(mutex_);
  uint32_t last_host_ ABSL_GUARDED_BY(mutex_) = 0;
};

// What a process in the pod `own` sees of them.
std::shared_ptr<PodAccess> AccessFrom(std::shared_ptr<MemoryPods> pods, const Object& own);

}  // namespace podreg::internal

#include "podreg/registry/memory.h"

#include <mutex>
#include <set>

#include "client/base/status.h"
#include "client/scope.h"
#include "registry/pod_registry.h"

namespace podreg {
namespace internal {
namespace {

constexpr std::string_view kNamespace = "default";

struct MemoryPod {
  std::string uid{};
  std::string ip{};
  bool ready = true;
  std::map<std::string, std::string> labels{};
  std::map<std::string, std::string> annotations{};
  std::string version{};
};

absl::Status NoSuchPod(const std::string& name) {
  return absl::NotFoundError("there is no pod " + Quote(name));
}

void ApplyChanges(const std::map<std::string, std::optional<std::string>>& changes,
                  std::map<std::string, std::string>& target) {
  for (const auto& [key, value] : changes) {
    if (value) {
      target[key] = *value;
    } else {
      target.erase(key);
    }
  }
}

}  // namespace

// Plays the API server: it keeps the pods and writes each change straight into one store.
class MemoryPods {
 public:
  MemoryPods() { store_->Replace({}); }

  const std::shared_ptr<Store>& store() const { return store_; }

  absl::StatusOr<ObjectPtr> Add(const std::string& name, const std::optional<std::string>& ip) {
    const std::lock_guard lock(mutex_);
    const auto [pod, fresh] = pods_.try_emplace(name, MemoryPod{.uid = Cat(++version_)});
    if (!fresh) return absl::AlreadyExistsError("there is a pod " + Quote(name));
    pod->second.ip = ip ? *ip : UnusedIp();
    used_ips_.insert(pod->second.ip);
    return Publish(name, pod->second);
  }

  absl::StatusOr<ObjectPtr> Change(const std::string& name,
                                   const std::function<absl::Status(MemoryPod&)>& change) {
    const std::lock_guard lock(mutex_);
    const auto pod = pods_.find(name);
    if (pod == pods_.end()) return NoSuchPod(name);
    PODREG_RETURN_IF_ERROR(change(pod->second));
    return Publish(name, pod->second);
  }

  absl::Status Remove(const std::string& name) {
    const std::lock_guard lock(mutex_);
    if (pods_.erase(name) == 0) return NoSuchPod(name);
    store_->Remove({kNamespace, name});
    return absl::OkStatus();
  }

 private:
  std::string UnusedIp() {
    while (true) {
      ++last_host_;
      std::string ip =
          Cat("127.", last_host_ / 65536, ".", last_host_ / 256 % 256, ".", last_host_ % 256);
      if (!used_ips_.contains(ip)) return ip;
    }
  }

  ObjectPtr Publish(const std::string& name, MemoryPod& pod) {
    pod.version = Cat(++version_);
    auto object = std::make_shared<const Object>(
        ObjectFields{.namespace_name = kNamespace,
                     .name = name,
                     .uid = pod.uid,
                     .resource_version = pod.version,
                     .labels{pod.labels.begin(), pod.labels.end()},
                     .annotations{pod.annotations.begin(), pod.annotations.end()},
                     .pod_phase = "Running",
                     .pod_ip = pod.ip,
                     .pod_ready = pod.ready});
    store_->Put(object);
    return object;
  }

  const std::shared_ptr<Store> store_ = std::make_shared<Store>();
  std::mutex mutex_;
  std::map<std::string, MemoryPod> pods_;
  uint64_t version_ = 0;
  std::set<std::string> used_ips_;
  uint32_t last_host_ = 0;
};

namespace {

class MemoryPodAccess final : public PodAccess {
 public:
  MemoryPodAccess(std::shared_ptr<MemoryPods> pods, const Object& own)
      : pods_(std::move(pods)), name_(own.name()), uid_(own.uid()) {}

  absl::StatusOr<std::vector<std::shared_ptr<Store>>> FollowPods(
      const std::string& /*label_selector*/) override {
    return std::vector{pods_->store()};
  }

  absl::StatusOr<std::vector<ObjectPtr>> ListPods(const CallOptions& /*call*/) override {
    return pods_->store()->List();
  }

  std::string DescribeScope() const override { return "in memory"; }

  std::string OwnPodName() const override { return Cat(kNamespace, "/", name_); }

  absl::StatusOr<ObjectPtr> ReadOwnPod(const CallOptions& /*call*/) override {
    ObjectPtr pod = pods_->store()->Find({kNamespace, name_});
    if (!pod || pod->uid() != uid_) return NoSuchPod(name_);
    return pod;
  }

  absl::StatusOr<ObjectPtr> PatchOwnPod(const Object& current, const PodPatch& patch,
                                        const CallOptions& /*call*/) override {
    return pods_->Change(name_, [&](MemoryPod& pod) {
      if (pod.version != current.resource_version()) return absl::AbortedError("the pod changed");
      ApplyChanges(patch.labels, pod.labels);
      ApplyChanges(patch.annotations, pod.annotations);
      return absl::OkStatus();
    });
  }

  absl::StatusOr<std::shared_ptr<Store>> FollowOwnPod() override { return pods_->store(); }

 private:
  const std::shared_ptr<MemoryPods> pods_;
  const std::string name_;
  const std::string uid_;
};

}  // namespace
}  // namespace internal

MemoryCluster::MemoryCluster() : pods_(std::make_shared<internal::MemoryPods>()) {}

absl::StatusOr<std::shared_ptr<Registry>> MemoryCluster::AddPod(
    const std::string& name, const std::optional<std::string>& ip,
    const RegistryOptions& options) const {
  PODREG_RETURN_IF_ERROR(internal::CheckName("pod", name));
  PODREG_ASSIGN_OR_RETURN(const ObjectPtr pod, pods_->Add(name, ip));
  auto registry =
      internal::MakePodRegistry(std::make_shared<internal::MemoryPodAccess>(pods_, *pod),
                                {.dialects = options.dialects,
                                 .include_not_ready = options.include_not_ready,
                                 .single_view = true});
  if (!registry.ok()) RemovePod(name).IgnoreError();
  return registry;
}

absl::Status MemoryCluster::SetReady(const std::string& name, bool ready) const {
  const auto set = [&](internal::MemoryPod& pod) {
    pod.ready = ready;
    return absl::OkStatus();
  };
  return pods_->Change(name, set).status();
}

absl::Status MemoryCluster::RemovePod(const std::string& name) const { return pods_->Remove(name); }

}  // namespace podreg

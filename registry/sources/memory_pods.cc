#include "registry/sources/memory_pods.h"

#include "client/base/deferred_log.h"
#include "client/base/status.h"

namespace podreg::internal {
namespace {

absl::Status NoSuchPod(const std::string& name) {
  return absl::NotFoundError("there is no pod " + Quote(name));
}

class MemoryPodAccess final : public PodAccess {
 public:
  MemoryPodAccess(std::shared_ptr<MemoryPods> pods, const Object& own)
      : pods_(std::move(pods)), name_(own.name()), uid_(own.uid()) {}

  absl::StatusOr<std::vector<std::shared_ptr<PodStore>>> AcquireStores(
      const EntryQuery& query) override {
    return std::vector{Decoded<DecodedPod>(pods_->store(), query.NewDecoder())};
  }

  absl::StatusOr<std::vector<PodStore::ItemPtr>> ListPods(const EntryQuery& query,
                                                          const CallOptions& /*call*/) override {
    return Decoded<DecodedPod>(pods_->store(), query.NewDecoder())->List();
  }

  std::string OwnPodName() const override { return Cat(kMemoryNamespace, "/", name_); }

  absl::StatusOr<ObjectPtr> ReadOwnPod(const CallOptions& /*call*/) override {
    ObjectPtr pod = pods_->store()->Find({kMemoryNamespace, name_});
    if (!pod || pod->uid() != uid_) return NoSuchPod(name_);
    return pod;
  }

  absl::StatusOr<ObjectPtr> PatchOwnPod(const Object& current, const PodPatch& patch,
                                        const CallOptions& /*call*/) override {
    return pods_->Change(name_, [&](MemoryPod& pod) {
      if (!patch.StillApplies(current, *pods_->store()->Find({kMemoryNamespace, name_}))) {
        return absl::AbortedError("the pod changed");
      }
      ApplyChanges(patch.labels, pod.labels);
      ApplyChanges(patch.annotations, pod.annotations);
      return absl::OkStatus();
    });
  }

  absl::StatusOr<std::shared_ptr<Store>> AcquireOwnPodStore() override { return pods_->store(); }

  std::shared_ptr<ServiceAccess> Services() override { return pods_->services(); }

 private:
  const std::shared_ptr<MemoryPods> pods_;
  const std::string name_;
  const std::string uid_;
};

}  // namespace

absl::StatusOr<ObjectPtr> MemoryPods::Add(const std::string& name,
                                          const std::optional<std::string>& ip, std::string ports) {
  const DeferredLog log;
  const MutexLock lock(mutex_);
  const auto [pod, fresh] = pods_.try_emplace(name, MemoryPod{.uid = Cat(++version_)});
  if (!fresh) return absl::AlreadyExistsError("there is a pod " + Quote(name));
  pod->second.ip = ip ? *ip : UnusedIp();
  pod->second.created = static_cast<uint32_t>(version_);
  pod->second.ports = std::move(ports);
  used_ips_.insert(pod->second.ip);
  return Publish(name, pod->second);
}

absl::StatusOr<ObjectPtr> MemoryPods::Change(
    const std::string& name, const std::function<absl::Status(MemoryPod&)>& change) {
  const DeferredLog log;
  const MutexLock lock(mutex_);
  const auto pod = pods_.find(name);
  if (pod == pods_.end()) return NoSuchPod(name);
  PODREG_RETURN_IF_ERROR(change(pod->second));
  return Publish(name, pod->second);
}

absl::Status MemoryPods::Remove(const std::string& name) {
  const DeferredLog log;
  const MutexLock lock(mutex_);
  if (pods_.erase(name) == 0) return NoSuchPod(name);
  store_->Remove({kMemoryNamespace, name});
  return absl::OkStatus();
}

std::string MemoryPods::UnusedIp() {
  while (true) {
    ++last_host_;
    std::string ip =
        Cat("127.", last_host_ / 65536, ".", last_host_ / 256 % 256, ".", last_host_ % 256);
    if (!used_ips_.contains(ip)) return ip;
  }
}

ObjectPtr MemoryPods::Publish(const std::string& name, const MemoryPod& pod) {
  auto object = std::make_shared<const Object>(
      ObjectFields{.namespace_name = kMemoryNamespace,
                   .name = name,
                   .uid = pod.uid,
                   .resource_version = Cat(++version_),
                   .labels{pod.labels.begin(), pod.labels.end()},
                   .annotations{pod.annotations.begin(), pod.annotations.end()},
                   .pod_phase = "Running",
                   .pod_ip = pod.ip,
                   .pod_ready = pod.ready,
                   .pod_ports = pod.ports,
                   .created = pod.created,
                   .pod_ready_since = pod.ready ? pod.ready_since : 0});
  store_->Put(object);
  return object;
}

std::shared_ptr<PodAccess> AccessFrom(std::shared_ptr<MemoryPods> pods, const Object& own) {
  return std::make_shared<MemoryPodAccess>(std::move(pods), own);
}

}  // namespace podreg::internal

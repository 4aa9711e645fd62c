// One pod behind a server that loses requests and replies, and lets patches land late.
#pragma once

#include <condition_variable>
#include <functional>
#include <mutex>
#include <random>

#include "client/base/strings.h"
#include "registry/pod_registry.h"
#include "registry/sources/memory_services.h"

namespace podreg::test {

class FaultyPod final : public internal::PodAccess {
 public:
  using StorePtr = std::shared_ptr<internal::Store>;

  struct State {
    Metadata labels;
    Metadata annotations;
    std::string ip = "127.0.0.1";
    int restarts = 0;
    uint32_t last_start = 0;
    std::chrono::system_clock::time_point container_creation;
    // Of a hundred requests, so many meet a fault.
    unsigned faults = 0;
    bool loses_next_read = false;
    // Until it is cancelled.
    bool next_read_hangs = false;
    // A patch that writes an annotation with this in it is forbidden.
    std::string forbidden = "forbidden";
    int patches = 0;
    // Only reads show it.
    bool gone = false;
  };

  explicit FaultyPod(unsigned seed = 0) : random_(seed) {
    store_->Replace({});
    Change([](State&) {});
  }

  // In place of the store that follows the pod, for the writer's watch.
  StorePtr own_store;

  void Change(const std::function<void(State&)>& change) {
    const std::lock_guard lock(mutex_);
    change(state_);
    Publish();
  }

  State state() const {
    const std::lock_guard lock(mutex_);
    return state_;
  }

  // Lets the patches that were held up reach the server.
  void LandLatePatches() {
    const std::lock_guard lock(mutex_);
    for (const auto& [read, patch] : std::exchange(late_, {})) Apply(*read, patch).IgnoreError();
  }

  absl::StatusOr<std::vector<std::shared_ptr<internal::PodStore>>> AcquireStores(
      const internal::EntryQuery& query) override {
    return std::vector{internal::Decoded<internal::DecodedPod>(store_, query.NewDecoder())};
  }
  absl::StatusOr<std::vector<internal::PodStore::ItemPtr>> ListPods(const internal::EntryQuery&,
                                                                    const CallOptions&) override {
    return absl::UnimplementedError("only the own pod is played");
  }
  std::string OwnPodName() const override { return "ns/p"; }
  std::chrono::system_clock::time_point OwnContainerCreation() const override {
    return state().container_creation;
  }
  absl::StatusOr<StorePtr> AcquireOwnPodStore() override { return own_store ? own_store : store_; }

  absl::StatusOr<ObjectPtr> ReadOwnPod(const CallOptions& call) override {
    std::unique_lock lock(mutex_);
    if (std::exchange(state_.next_read_hangs, false)) {
      std::condition_variable_any().wait(lock, call.stop, [] { return false; });
      return absl::CancelledError("cancelled");
    }
    if (state_.gone) return absl::NotFoundError("there is no pod");
    if (std::exchange(state_.loses_next_read, false))
      return absl::UnavailableError("a lost request");
    if (random_() % 100 < state_.faults) return absl::UnavailableError("a lost request");
    return present_;
  }

  absl::StatusOr<ObjectPtr> PatchOwnPod(const Object& read, const internal::PodPatch& patch,
                                        const CallOptions&) override {
    const std::lock_guard lock(mutex_);
    ++state_.patches;
    if (random_() % 100 >= state_.faults) return Apply(read, patch);
    const auto fault = random_() % 4;
    if (fault == 0) return absl::AbortedError("a conflict");
    if (fault == 1) Apply(read, patch).IgnoreError();
    if (fault == 2)
      late_.emplace_back(history_.at(std::stoul(std::string(read.resource_version()))), patch);
    return absl::DeadlineExceededError("no reply");
  }

  std::shared_ptr<internal::ServiceAccess> Services() override {
    return std::make_shared<internal::MemoryServices>();
  }

 private:
  absl::StatusOr<ObjectPtr> Apply(const Object& read, const internal::PodPatch& patch) {
    if (!patch.StillApplies(read, *present_)) return absl::FailedPreconditionError("a failed test");
    for (const auto& [key, value] : patch.annotations) {
      if (value && value->find(state_.forbidden) != std::string::npos)
        return absl::PermissionDeniedError("a policy");
    }
    for (const auto& [changes, map] :
         {std::pair{&patch.labels, &state_.labels}, {&patch.annotations, &state_.annotations}}) {
      for (const auto& [key, value] : *changes) {
        map->erase(key);
        if (value) map->emplace(key, *value);
      }
    }
    Publish();
    return present_;
  }

  void Publish() {
    present_ = history_.emplace_back(std::make_shared<const Object>(
        ObjectFields{.namespace_name = "ns",
                     .name = "p",
                     .resource_version = internal::Cat(history_.size()),
                     .labels{state_.labels.begin(), state_.labels.end()},
                     .annotations{state_.annotations.begin(), state_.annotations.end()},
                     .pod_phase = "Running",
                     .pod_ip = state_.ip,
                     .pod_ready = true,
                     .pod_restarts = state_.restarts,
                     .pod_containers = static_cast<uint64_t>(state_.restarts) + 1,
                     .pod_last_start = state_.last_start,
                     .pod_ports = "1/TCP/"}));
    store_->Put(present_);
  }

  const StorePtr store_ = std::make_shared<internal::Store>();
  mutable std::mutex mutex_;
  std::mt19937 random_;
  State state_;
  ObjectPtr present_;
  std::vector<ObjectPtr> history_;
  std::vector<std::pair<ObjectPtr, internal::PodPatch>> late_;
};

}  // namespace podreg::test

// Pods that a test puts into stores by hand, playing their informers.
#pragma once

#include <functional>

#include "registry/pod_registry.h"
#include "registry/sources/memory_services.h"

namespace podreg::test {

// It can only be read.
class PlayedStores : public internal::PodAccess {
 public:
  using StorePtr = std::shared_ptr<internal::Store>;

  explicit PlayedStores(std::function<StorePtr(const std::string& selector)> store_for)
      : store_for_(std::move(store_for)) {}

  absl::StatusOr<std::vector<std::shared_ptr<internal::PodStore>>> AcquireStores(
      const internal::EntryQuery& query) override {
    return std::vector{internal::Decoded<internal::DecodedPod>(store_for_(query.LabelSelector()),
                                                               query.NewDecoder())};
  }
  absl::StatusOr<std::vector<internal::PodStore::ItemPtr>> ListPods(const internal::EntryQuery&,
                                                                    const CallOptions&) override {
    return ReadOnly();
  }
  std::string OwnPodName() const override { return ""; }
  absl::StatusOr<ObjectPtr> ReadOwnPod(const CallOptions&) override { return ReadOnly(); }
  absl::StatusOr<ObjectPtr> PatchOwnPod(const Object&, const internal::PodPatch&,
                                        const CallOptions&) override {
    return ReadOnly();
  }
  absl::StatusOr<StorePtr> AcquireOwnPodStore() override { return ReadOnly(); }
  std::shared_ptr<internal::ServiceAccess> Services() override { return services; }

  const std::shared_ptr<internal::MemoryServices> services =
      std::make_shared<internal::MemoryServices>();

 private:
  static absl::Status ReadOnly() { return absl::UnimplementedError("these pods are only read"); }

  const std::function<StorePtr(const std::string&)> store_for_;
};

}  // namespace podreg::test

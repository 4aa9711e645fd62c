// Pods that a test puts into stores by hand, playing their informers.
#pragma once

#include <functional>

#include "registry/pod_registry.h"

namespace podreg::test {

// It can only be read.
class PlayedStores final : public internal::PodAccess {
 public:
  using StorePtr = std::shared_ptr<internal::Store>;

  explicit PlayedStores(std::function<StorePtr(const std::string& selector)> store_for)
      : store_for_(std::move(store_for)) {}

  absl::StatusOr<std::vector<StorePtr>> AcquireStores(
      const internal::PodQuery& query, const std::function<internal::NamedTransform()>&) override {
    return std::vector{store_for_(query.label_selector)};
  }
  absl::StatusOr<std::vector<ObjectPtr>> ListPods(const internal::PodQuery&,
                                                  const std::function<ObjectPtr(ObjectPtr)>&,
                                                  const CallOptions&) override {
    return ReadOnly();
  }
  std::string DescribeScope() const override { return ""; }
  std::string OwnPodName() const override { return ""; }
  absl::StatusOr<ObjectPtr> ReadOwnPod(const CallOptions&) override { return ReadOnly(); }
  absl::StatusOr<ObjectPtr> PatchOwnPod(const Object&, const internal::PodPatch&,
                                        const CallOptions&) override {
    return ReadOnly();
  }
  absl::StatusOr<StorePtr> AcquireOwnPodStore() override { return ReadOnly(); }

 private:
  static absl::Status ReadOnly() { return absl::UnimplementedError("these pods are only read"); }

  const std::function<StorePtr(const std::string&)> store_for_;
};

}  // namespace podreg::test

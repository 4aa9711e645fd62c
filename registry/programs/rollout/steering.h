// A rollout's hold on its version's place in the policy.
#pragma once

#include <optional>
#include <string>

#include "podreg/registry/registry.h"

namespace podreg::rollout {

// All that a policy says of one version.
struct Place {
  // In percent. Unset if the split has none that can be read.
  std::optional<double> share{};
  bool is_aborted = false;
  bool is_promoted = false;

  static Place In(const Policy& policy, const std::string& version);
  bool operator==(const Place&) const = default;
};

// The policy and the pods, as the API server has them.
absl::StatusOr<PolicyOutcome> ReadStored(Registry& registry, const std::string& service,
                                         const CallOptions& call);

inline constexpr const char* kPromotedIt = "promoted it";

// It changes the policy only while the version is where it left it. Not thread-safe.
class Steering {
 public:
  // `stored` is from ReadStored. `registry` must outlive it.
  Steering(Registry& registry, std::string service, std::string version, const Policy& stored)
      : registry_(registry),
        service_(std::move(service)),
        version_(std::move(version)),
        place_(Place::In(stored, version_)),
        others_(SharesOfOthers(stored)) {}

  const Place& place() const { return place_; }
  // Whether it says what the API server last did.
  bool Matches(const Policy& policy) const {
    return Place::In(policy, version_) == place_ && SharesOfOthers(policy) == others_;
  }

  // Each fails as ChangePolicy does, also if the version has been moved.
  absl::Status SetShare(double percent);
  absl::Status Promote();
  absl::StatusOr<PolicyOutcome> Abort(bool force);

  // Asks the API server whether the version has been moved.
  void Verify(const CallOptions& call);
  // What someone else has done to it, as in "aborted it". Once that is set, nothing is written.
  const std::string& interference() const { return interference_; }

 private:
  absl::StatusOr<PolicyOutcome> Change(const PolicyChange& change, const Place& intended,
                                       bool force);
  absl::Status Accept(const Policy& stored);
  double SharesOfOthers(const Policy& policy) const;

  Registry& registry_;
  const std::string service_;
  const std::string version_;
  Place place_;
  double others_;
  // A write that got no answer may have landed.
  std::optional<Place> in_doubt_;
  std::string interference_;
};

}  // namespace podreg::rollout

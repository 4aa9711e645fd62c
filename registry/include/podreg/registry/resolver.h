// For plugins whose framework takes a list of IP addresses.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "podreg/registry/plan.h"
#include "podreg/registry/registry.h"

namespace podreg {

namespace internal {
class NodeClasses;
}  // namespace internal

struct IpEndpoint {
  // In its canonical spelling, without brackets.
  std::string ip{};
  uint16_t port = 0;
  // As in PlannedNode.
  double weight = 1;
  int priority = 0;
  double share = 0;
  // Set if its part depends on it. The endpoints of a group that agree in this and the weight have
  // equal parts.
  std::string zone{};
  // Of the calls that go to its group, even if that has no part. 0 if it stands by for another
  // zone.
  double part = 0;
  std::string version{};
};

// As PlanGroup.
struct EndpointGroup {
  std::optional<std::string> version{};
  double share = 0;
  // Sorted by address.
  std::vector<IpEndpoint> endpoints{};
  bool is_base = false;
  // It is not the base, and is retired or has a share that cannot be read. No two groups agree in
  // this and the version.
  bool stands_by = false;
};

struct Resolution {
  std::vector<EndpointGroup> groups{};
  CallPolicy policy{};
  // As in Plan.
  absl::Status why_empty{};
};

// It keeps the target's nodes from one lookup to the next, and works only on those that changed. A
// copy starts afresh. Not thread-safe.
class TargetResolver {
 public:
  explicit TargetResolver(Target target, std::string zone = "");
  TargetResolver(const TargetResolver& other) : TargetResolver(other.target_, other.zone_) {}
  TargetResolver& operator=(const TargetResolver& other);
  ~TargetResolver();

  const Target& target() const { return target_; }

  // The plan, over the first node at each IP address and port. It logs a node that has a host name,
  // and a value that makes no sense, when it first meets them. It blocks as GetService does.
  absl::StatusOr<Resolution> Resolve(Registry& registry);

  // The same in steps, for callers in several zones. Refresh returns whether the plan may have
  // changed.
  absl::StatusOr<bool> Refresh(Registry& registry);
  Resolution ResolveFor(std::string_view zone) const;
  // If not, a caller in that zone gets the same as one in any other such zone.
  bool HasNodeIn(std::string_view zone) const;
  // The service's, as of the last Refresh.
  const Policy& policy() const;

 private:
  Target target_;
  std::string zone_;
  std::unique_ptr<internal::NodeClasses> nodes_;
  // For a namespace that the given registry does not read.
  std::shared_ptr<Registry> other_reader_;
  bool has_hinted_ = false;
};

}  // namespace podreg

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
};

// As PlanGroup, but its share is never 0.
struct EndpointGroup {
  std::optional<std::string> version{};
  double share = 0;
  // Sorted by address.
  std::vector<IpEndpoint> endpoints{};
};

struct Resolution {
  // None if no live node passes the filter.
  std::vector<EndpointGroup> groups{};
  CallPolicy policy{};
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

  // The same in steps, for callers in several zones. Refresh returns whether any node has changed.
  absl::StatusOr<bool> Refresh(Registry& registry);
  Resolution ResolveFor(std::string_view zone) const;
  // If not, a caller in that zone gets the same as one in none.
  bool HasNodeIn(std::string_view zone) const;

 private:
  Target target_;
  std::string zone_;
  std::unique_ptr<internal::NodeClasses> nodes_;
  bool has_hinted_ = false;
};

}  // namespace podreg

// For plugins whose framework takes a list of IP addresses.
#pragma once

#include <cstdint>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "podreg/registry/plan.h"
#include "podreg/registry/registry.h"

namespace podreg {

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

// Not thread-safe.
class TargetResolver {
 public:
  explicit TargetResolver(Target target, std::string zone = "")
      : target_(std::move(target)), zone_(std::move(zone)) {}

  const Target& target() const { return target_; }

  // The plan, over the first node at each IP address and port. It logs a node that has a host name,
  // and a value that makes no sense, when it first meets them. It blocks as GetService does.
  absl::StatusOr<Resolution> Resolve(Registry& registry);

 private:
  Target target_;
  std::string zone_;
  std::set<std::string> reported_;
};

}  // namespace podreg

// For plugins: what a framework's client dials, and the addresses that it comes to.
#pragma once

#include <compare>
#include <cstdint>
#include <set>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "podreg/registry/registry.h"

namespace podreg {

// A plain value.
struct Target {
  std::string service{};
  // Empty means every version.
  std::string version{};

  bool operator==(const Target&) const = default;
};

// Reads "NAME" or "NAME@VERSION". It splits at the last '@', so "a@b@" is every version of the
// service "a@b". InvalidArgument if it names no service.
absl::StatusOr<Target> ParseTarget(std::string_view text);

struct IpEndpoint {
  // In its canonical spelling, without brackets.
  std::string ip{};
  uint16_t port = 0;

  auto operator<=>(const IpEndpoint&) const = default;
};

// For a framework that takes only IP addresses. Not thread-safe.
class TargetResolver {
 public:
  explicit TargetResolver(Target target) : target_(std::move(target)) {}

  const Target& target() const { return target_; }

  // Each address once; none if the service has no live node. A node whose host is not an IP
  // address is left out, and logged when it first appears. It blocks as GetService does.
  absl::StatusOr<std::set<IpEndpoint>> Resolve(Registry& registry);

 private:
  Target target_;
  std::set<std::string> left_out_;
};

}  // namespace podreg

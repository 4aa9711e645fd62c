// What a framework's client dials: "NAME" for all versions, or "NAME@VERSION" for one.
#pragma once

#include <compare>
#include <cstdint>
#include <set>
#include <string>
#include <string_view>

#include "podreg/registry/registry.h"

namespace podreg::internal {

struct IpEndpoint {
  // In its canonical spelling.
  std::string ip;
  uint16_t port;

  auto operator<=>(const IpEndpoint&) const = default;
};

// Not thread-safe.
class Target {
 public:
  // It splits at the last '@', so "a@b@" is all versions of the service "a@b".
  explicit Target(std::string_view text);

  const std::string& service() const { return service_; }

  // Each address once; none if the service has no live node. A node whose host is not an IP
  // address is left out, and reported when it first appears.
  absl::StatusOr<std::set<IpEndpoint>> Resolve(Registry& registry);

 private:
  std::string service_;
  std::string version_;
  std::set<std::string> left_out_;
};

}  // namespace podreg::internal

#include "podreg/registry/resolver.h"

#include <arpa/inet.h>

#include <algorithm>
#include <array>

#include "client/base/host_port.h"
#include "client/base/status.h"
#include "registry/balance/problems.h"

namespace podreg {
namespace {

using internal::Quote;

std::optional<IpEndpoint> ParseIpEndpoint(const std::string& address) {
  const auto parts = internal::SplitAddress(address);
  if (!parts) return std::nullopt;
  for (const int family : {AF_INET, AF_INET6}) {
    in6_addr binary{};
    std::array<char, INET6_ADDRSTRLEN> text{};
    if (inet_pton(family, std::string(parts->host).c_str(), &binary) != 1) continue;
    return IpEndpoint{.ip = inet_ntop(family, &binary, text.data(), text.size()),
                      .port = parts->number};
  }
  return std::nullopt;
}

}  // namespace

absl::StatusOr<Resolution> TargetResolver::Resolve(Registry& registry) {
  absl::StatusOr<Snapshot> snapshot = registry.GetService(target_.service);
  if (absl::IsNotFound(snapshot.status())) snapshot = Snapshot();
  PODREG_RETURN_IF_ERROR(snapshot.status());
  std::vector<std::string> problems;
  std::map<const Node*, IpEndpoint> endpoints;
  std::set<std::pair<std::string, uint16_t>> taken;
  const auto admits = [&](const Service& /*version*/, const Node& node) {
    const std::optional<IpEndpoint> endpoint = ParseIpEndpoint(node.address);
    if (endpoint) {
      endpoints[&node] = *endpoint;
      return taken.emplace(endpoint->ip, endpoint->port).second;
    }
    problems.push_back(internal::Cat("leaving out node ", Quote(node.id), ": ", Quote(node.address),
                                     " is not an IP address and a port"));
    return false;
  };
  const Plan plan =
      MakePlan(*snapshot, {.filter = target_.filter, .zone = zone_, .admits = admits});
  problems.insert(problems.end(), plan.problems.begin(), plan.problems.end());
  if (plan.groups.empty() &&
      (target_.service + target_.filter.version).find('(') != std::string::npos) {
    problems.emplace_back(
        "no node matches; if a filter is meant, write NAME(KEY=VALUE,...) with no '@'");
  }
  internal::LogNewProblems(target_.service, problems, reported_);

  Resolution resolution{.policy = plan.policy};
  for (const PlanGroup& planned : plan.groups) {
    if (planned.share == 0) continue;
    EndpointGroup& group =
        resolution.groups.emplace_back(EndpointGroup{planned.version, planned.share});
    for (const PlannedNode& node : planned.nodes) {
      const IpEndpoint& at = endpoints.at(node.node);
      group.endpoints.push_back({at.ip, at.port, node.weight, node.priority, node.share});
    }
    std::ranges::sort(group.endpoints, {},
                      [](const IpEndpoint& one) { return std::tie(one.ip, one.port); });
  }
  return resolution;
}

}  // namespace podreg

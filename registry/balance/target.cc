#include "registry/balance/target.h"

#include <arpa/inet.h>

#include <array>

#include "client/base/host_port.h"
#include "client/base/status.h"

namespace podreg::internal {
namespace {

std::optional<IpEndpoint> ParseIpEndpoint(const std::string& address) {
  const std::optional<HostPort> parts = SplitAddress(address);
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

Target::Target(std::string_view text) : service_(text.substr(0, text.rfind('@'))) {
  if (service_.size() < text.size()) version_ = text.substr(service_.size() + 1);
}

absl::StatusOr<std::set<IpEndpoint>> Target::Resolve(Registry& registry) {
  absl::StatusOr<Snapshot> snapshot = registry.GetService(service_);
  if (absl::IsNotFound(snapshot.status())) snapshot = Snapshot();
  PODREG_RETURN_IF_ERROR(snapshot.status());
  std::set<IpEndpoint> endpoints;
  const std::set<std::string> reported = std::exchange(left_out_, {});
  for (const Service& service : *snapshot) {
    if (!version_.empty() && service.version != version_) continue;
    for (const Node& node : service.nodes) {
      if (std::optional<IpEndpoint> endpoint = ParseIpEndpoint(node.address)) {
        endpoints.insert(*std::move(endpoint));
      } else if (left_out_.insert(node.address).second && !reported.contains(node.address)) {
        Log(LogLevel::kWarning, Cat("leaving out node ", Quote(node.id), " of ", Quote(service_),
                                    ": ", Quote(node.address), " is not an IP address and a port"));
      }
    }
  }
  return endpoints;
}

}  // namespace podreg::internal

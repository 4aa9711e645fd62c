#include "podreg/registry/target.h"

#include <arpa/inet.h>

#include <array>

#include "client/base/host_port.h"
#include "client/base/status.h"

namespace podreg {
namespace {

using internal::Cat;
using internal::Invalid;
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

absl::StatusOr<Target> ParseTarget(std::string_view text) {
  Target target{.service = std::string(text.substr(0, text.rfind('@')))};
  if (target.service.empty()) return Invalid("the target ", Quote(text), " names no service");
  if (target.service.size() < text.size()) target.version = text.substr(target.service.size() + 1);
  return target;
}

absl::StatusOr<std::set<IpEndpoint>> TargetResolver::Resolve(Registry& registry) {
  absl::StatusOr<Snapshot> snapshot = registry.GetService(target_.service);
  if (absl::IsNotFound(snapshot.status())) snapshot = Snapshot();
  PODREG_RETURN_IF_ERROR(snapshot.status());
  std::set<IpEndpoint> endpoints;
  const std::set<std::string> reported = std::exchange(left_out_, {});
  for (const Service& service : *snapshot) {
    if (!target_.version.empty() && service.version != target_.version) continue;
    for (const Node& node : service.nodes) {
      if (std::optional<IpEndpoint> endpoint = ParseIpEndpoint(node.address)) {
        endpoints.insert(*std::move(endpoint));
      } else if (left_out_.insert(node.address).second && !reported.contains(node.address)) {
        Log(LogLevel::kWarning,
            Cat("leaving out node ", Quote(node.id), " of ", Quote(target_.service), ": ",
                Quote(node.address), " is not an IP address and a port"));
      }
    }
  }
  return endpoints;
}

}  // namespace podreg

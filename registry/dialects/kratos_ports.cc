#include "registry/dialects/kratos_ports.h"

#include <set>

#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "client/base/strings.h"

namespace podreg::internal {

std::vector<DeclaredPort> DeclaredPorts(const Object& pod) {
  std::vector<DeclaredPort> ports;
  std::set<uint32_t> seen;
  for (const absl::string_view port : absl::StrSplit(ToAbsl(pod.pod_ports()), ',')) {
    const std::vector<absl::string_view> parts = absl::StrSplit(port, '/');
    uint32_t number = 0;
    if (parts.size() != 3 || !absl::SimpleAtoi(parts[0], &number)) continue;
    if (number == 0 || number > UINT16_MAX || !seen.insert(number).second) continue;
    ports.push_back({static_cast<uint16_t>(number), ToStd(parts[1]), ToStd(parts[2])});
  }
  return ports;
}

std::map<uint16_t, PortUse> UsesOf(std::span<const DeclaredPort> ports, const Metadata& schemes,
                                   absl::FunctionRef<bool(uint16_t)> was_given) {
  std::map<uint16_t, PortUse> uses;
  std::set<std::string> dialled;
  // A port that the entry states comes before a sidecar's, wherever the pod declares that.
  for (const bool stated : {true, false}) {
    for (const auto& [number, transport, name] : ports) {
      const auto annotated = schemes.find(Cat(number));
      std::string protocol = annotated == schemes.end() ? "" : annotated->second;
      if (stated != (was_given(number) || !protocol.empty())) continue;
      if (protocol.empty()) protocol = name.empty() ? transport : name.substr(0, name.find('-'));
      if (protocol != transport && !dialled.insert(protocol).second && !was_given(number)) {
        protocol = name.starts_with(Cat(protocol, "-")) ? Cat(name) : Cat(protocol, "-", number);
      }
      const bool says_transport = transport == "TCP" || protocol == transport;
      uses.emplace(number, PortUse{std::move(protocol), says_transport ? "" : transport, stated});
    }
  }
  return uses;
}

}  // namespace podreg::internal

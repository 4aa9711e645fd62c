#include "registry/format/port.h"

#include <set>

#include "absl/strings/match.h"
#include "client/base/strings.h"

namespace podreg::internal {
namespace {

bool Is(std::string_view value, const char* word) {
  return absl::EqualsIgnoreCase(ToAbsl(value), word);
}

bool IsOtherTransport(std::string_view value) { return Is(value, "udp") || Is(value, "sctp"); }

}  // namespace

Port PortOf(const Entry& entry, const EntryNode& node) {
  const std::string_view name = entry.FindMetadata(node, "port").value_or("");
  const std::string_view protocol = entry.FindMetadata(node, "protocol").value_or("");
  Port port{
      .name = name.empty() ? protocol : name,
      .is_named_for_protocol = name.empty() && protocol != "TCP",
      .is_grpc = Is(name, "grpc") || Is(protocol, "grpc") || Is(protocol, "grpcs"),
      .other_transport = IsOtherTransport(protocol) ||
                         IsOtherTransport(entry.FindMetadata(node, "transport").value_or(""))};
  // Kratos calls every port that has no name so, and they have nothing else in common.
  if (port.name == "TCP") port.name = PortNumber(node.address());
  return port;
}

bool HasSeveralPorts(const Entry& entry) {
  if (entry.nodes.size() < 2) return false;
  std::set<std::string_view> names;
  std::set<std::string_view> numbers;
  for (const EntryNode& node : entry.nodes) {
    const Port port = PortOf(entry, node);
    if (port.other_transport) continue;
    names.insert(port.name);
    if (numbers.size() < 2) numbers.insert(PortNumber(node.address()));
  }
  return names.size() > 1 && numbers.size() > 1;
}

}  // namespace podreg::internal

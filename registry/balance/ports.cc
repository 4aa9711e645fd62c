#include "registry/balance/ports.h"

#include <algorithm>
#include <map>
#include <set>

#include "absl/strings/str_join.h"
#include "client/base/status.h"

namespace podreg::internal {
namespace {

using Names = std::set<std::string_view>;

// A pod's only port needs no name, as when a rollout is about to give it one.
bool NeedsNoName(const NodeClass& one) { return one.port.name.empty() && !one.has_other_ports(); }

// The ports of the versions that have just one. So a canary cannot bring a service down by adding a
// port, or by renaming one.
Names UndisputedPorts(const PlannedClasses& classes) {
  std::map<std::string_view, Names> by_version;
  for (const PlannedClass& one : classes) {
    Names& names = by_version[one.nodes->version()];
    if (!NeedsNoName(*one.nodes)) names.insert(one.nodes->port.name);
  }
  Names undisputed;
  for (const auto& [version, names] : by_version) {
    if (names.size() <= 1) undisputed.insert(names.empty() ? "" : *names.begin());
  }
  return undisputed;
}

absl::Status AskForOne(const PlannedClasses& classes, const std::string& service) {
  std::set<std::string> filters;
  for (const PlannedClass& one : classes) {
    const Entry& entry = *one.nodes->entry;
    for (const EntryNode& node : entry.nodes) {
      const Port port = PortOf(entry, node);
      if (port.other_transport || NeedsNoName(*one.nodes)) continue;
      const char* key = entry.FindMetadata(node, "protocol") == port.name ? "protocol=" : "port=";
      filters.insert(port.name.empty() ? Cat("port=", PortNumber(node.address()))
                                       : Cat(key, Printable(port.name, 63)));
    }
  }
  return Invalid("the service ", Quote(service), " has several ports (",
                 Printable(absl::StrJoin(filters, ", "), 200), "); name one, as in ",
                 Printable(service), "(", filters.empty() ? "port=NAME" : *filters.begin(), ")");
}

}  // namespace

bool NamesAPort(const Filter& filter) {
  return filter.metadata.contains("port") || filter.metadata.contains("protocol");
}

absl::StatusOr<std::function<bool(const NodeClass&)>> ChoosePort(const PlannedClasses& classes,
                                                                 const std::string& service) {
  bool has_grpc = false;
  Names grpc_beside_others;
  for (const PlannedClass& one : classes) {
    const Port& port = one.nodes->port;
    has_grpc = has_grpc || port.is_grpc;
    if (port.is_grpc && one.nodes->has_other_ports()) grpc_beside_others.insert(port.name);
  }
  if (grpc_beside_others.contains("grpc")) grpc_beside_others = {"grpc"};
  if (has_grpc && grpc_beside_others.size() <= 1) {
    return [names = std::move(grpc_beside_others)](const NodeClass& one) {
      if (one.has_other_ports()) return names.contains(one.port.name);
      return one.port.is_grpc || NeedsNoName(one);
    };
  }
  Names names = UndisputedPorts(classes);
  if (names.empty() && !classes.empty()) return AskForOne(classes, service);
  return [names = std::move(names)](const NodeClass& one) {
    return names.contains(one.port.name) || NeedsNoName(one);
  };
}

}  // namespace podreg::internal

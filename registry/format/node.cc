#include "registry/format/node.h"

#include <set>
#include <utility>

#include "client/base/host_port.h"
#include "client/base/strings.h"

namespace podreg::internal {
namespace {

Wildcard WildcardIn(const std::optional<HostPort>& address) {
  if (!address) return Wildcard::kNone;
  if (address->host == "0.0.0.0") return Wildcard::kIpv4;
  return address->host.empty() || address->host == "::" ? Wildcard::kFirstIp : Wildcard::kNone;
}

std::string_view IpFor(Wildcard wildcard, const Object& pod) {
  const bool second_is_ipv4 =
      !pod.pod_second_ip().empty() && pod.pod_second_ip().find(':') == std::string_view::npos;
  return wildcard == Wildcard::kIpv4 && second_is_ipv4 ? pod.pod_second_ip() : pod.pod_ip();
}

// What becomes of an id that is given with a wildcard host.
std::string IdOnPod(std::string_view id, const Object& pod) {
  return Cat(id, "-", pod.name(), ".", pod.namespace_name());
}

}  // namespace

bool HasWildcardHost(std::string_view address) {
  return WildcardIn(SplitAddress(address)) != Wildcard::kNone;
}

std::string CompletedId(const std::string& id, std::string_view address, const Object& pod) {
  const std::optional<HostPort> parts = SplitAddress(address);
  if (id.empty()) return Cat(pod.name(), ".", pod.namespace_name(), ":", parts ? parts->port : "");
  return WildcardIn(parts) == Wildcard::kNone ? id : IdOnPod(id, pod);
}

bool CompleteNode(std::string& id, std::string& address, Wildcard& filled_in, const Object& pod) {
  const std::optional<HostPort> parts = SplitAddress(address);
  const Wildcard wildcard = WildcardIn(parts) == Wildcard::kNone ? filled_in : WildcardIn(parts);
  if (!parts || wildcard == Wildcard::kNone) {
    if (id.empty()) id = CompletedId(id, address, pod);
    return true;
  }
  std::string completed = JoinHostPort(IpFor(wildcard, pod), parts->port);
  if (HasWildcardHost(completed)) return false;
  id = CompletedId(id, address, pod);
  address = std::move(completed);
  filled_in = wildcard;
  return true;
}

bool RemoveNodes(const std::vector<Node>& given, const Object& pod, Record& record) {
  std::set<std::string> as_given;
  std::set<std::string> as_completed;
  for (const Node& node : given) {
    if (node.id.empty()) {
      as_completed.insert(CompletedId(node.id, node.address, pod));
    } else {
      as_given.insert(node.id);
      as_completed.insert({node.id, IdOnPod(node.id, pod)});
    }
  }
  std::vector<Node> nodes = std::exchange(record.service.nodes, {});
  const std::vector<Wildcard> wildcards = std::exchange(record.wildcards, {});
  for (size_t i = 0; i < nodes.size(); ++i) {
    Node& node = nodes[i];
    if (as_given.contains(node.id) ||
        as_completed.contains(CompletedId(node.id, node.address, pod))) {
      continue;
    }
    record.service.nodes.push_back(std::move(node));
    record.wildcards.push_back(wildcards[i]);
  }
  return record.service.nodes.size() < nodes.size();
}

}  // namespace podreg::internal

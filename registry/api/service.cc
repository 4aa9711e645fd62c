#include "podreg/registry/service.h"

#include <ostream>

#include "client/base/host_port.h"
#include "client/base/strings.h"

namespace podreg {

using internal::Printable;

std::string Node::host() const {
  const std::optional<internal::HostPort> parts = internal::SplitAddress(address);
  return parts ? std::string(parts->host) : address;
}

uint16_t Node::port() const {
  const std::optional<internal::HostPort> parts = internal::SplitAddress(address);
  return parts ? parts->number : 0;
}

std::string_view ToString(Action action) {
  if (action == Action::kCreate) return "create";
  return action == Action::kUpdate ? "update" : "delete";
}

std::ostream& operator<<(std::ostream& out, Action action) { return out << ToString(action); }

std::ostream& operator<<(std::ostream& out, const Node& node) {
  return out << Printable(node.id) << '=' << Printable(node.address);
}

std::ostream& operator<<(std::ostream& out, const Service& service) {
  out << Printable(service.name) << '@' << Printable(service.version);
  for (const Node& node : service.nodes) out << ' ' << node;
  return out;
}

std::ostream& operator<<(std::ostream& out, const Result& result) {
  return out << result.action << ' ' << result.service;
}

}  // namespace podreg

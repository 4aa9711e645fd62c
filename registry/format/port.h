// Which of its pod's ports a node is.
#pragma once

#include <compare>
#include <string_view>

#include "registry/format/entry.h"

namespace podreg::internal {

struct Port {
  // The metadata "port", else "protocol". It points into the node's entry, and may be empty.
  std::string_view name{};
  bool is_named_for_protocol = false;
  // Whether it is named so, or has that protocol.
  bool is_grpc = false;
  // UDP or SCTP.
  bool other_transport = false;

  auto operator<=>(const Port&) const = default;
};

Port PortOf(const Entry& entry, const EntryNode& node);

// Whether its TCP ports have more than one name, and more than one number.
bool HasSeveralPorts(const Entry& entry);

// The digits after the last ':'.
inline std::string_view PortNumber(std::string_view address) {
  return address.substr(address.rfind(':') + 1);
}

}  // namespace podreg::internal

// What the ports that a pod declares are to Kratos's clients.
#pragma once

#include <cstdint>
#include <map>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/functional/function_ref.h"
#include "podreg/client/object.h"
#include "podreg/registry/service.h"

namespace podreg::internal {

// It points into its pod.
struct DeclaredPort {
  uint16_t number;
  // "TCP", "UDP" or "SCTP".
  std::string_view transport;
  std::string_view name;
};

// In the order of the pod's spec. Of two with one number, the first counts.
std::vector<DeclaredPort> DeclaredPorts(const Object& pod);

struct PortUse {
  std::string protocol;
  // Empty for TCP, and if the protocol says it.
  std::string_view transport;
  // Whether the entry has it, and not only the pod's spec.
  bool stated;
};

// `schemes` is the entry's, by port. A client dials only one port of each scheme, so only that one
// has the scheme as its protocol, beside those that podreg's writer `was_given`.
std::map<uint16_t, PortUse> UsesOf(std::span<const DeclaredPort> ports, const Metadata& schemes,
                                   absl::FunctionRef<bool(uint16_t)> was_given);

}  // namespace podreg::internal

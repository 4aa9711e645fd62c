// Node addresses, and what a pod adds to them.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "podreg/client/object.h"
#include "podreg/registry/service.h"

namespace podreg::internal {

struct HostPort {
  // Without brackets.
  std::string_view host;
  std::string_view port;
};

// Nothing unless the address ends in a port from 1 to 65535.
std::optional<HostPort> SplitAddress(std::string_view address);

// The id that the node has once it is complete.
std::string CompletedId(const Node& node, const Object& pod);

// Fills in the pod's IP and the id. Writers and readers share it, and applying it twice changes
// nothing. Returns false, with the node untouched, if it needs an IP that the pod does not have.
bool CompleteNode(Node& node, const Object& pod);

}  // namespace podreg::internal

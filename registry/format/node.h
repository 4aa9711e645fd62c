// What a pod adds to a node's id and address.
#pragma once

#include <string>
#include <string_view>

#include "podreg/client/object.h"
#include "registry/format/record.h"

namespace podreg::internal {

bool HasWildcardHost(std::string_view address);

// The id that a node has once it is complete.
std::string CompletedId(const std::string& id, std::string_view address, const Object& pod);

// Fills in the pod's IP and the id. Writers and readers share it, and applying it twice changes
// nothing. `filled_in` is what the address had before an earlier call, and gets what it had before
// this one. Returns false, with all untouched, if it needs an IP that the pod does not have.
bool CompleteNode(std::string& id, std::string& address, Wildcard& filled_in, const Object& pod);

// Returns whether it removed any. Either side may have an id as it was given, or as completed.
bool RemoveNodes(const std::vector<Node>& given, const Object& pod, Record& record);

}  // namespace podreg::internal

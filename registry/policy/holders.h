// Which Kubernetes Service holds a service's policy, and the policy in its annotations.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "podreg/registry/policy.h"
#include "registry/sources/service_access.h"

namespace podreg::internal {

using HolderPtr = std::shared_ptr<const Holder>;

Holder ToHolder(const Object& service);

// For a store. It keeps only the Services that have an annotation for podreg.
HolderPtr DecodeHolder(const ObjectPtr& service, const Holder* held);

// The service that its "podreg/service" names, or else its own name.
std::string ServiceOf(const Holder& holder);

// Puts first the one that counts, of those for one service.
void SortHolders(std::vector<HolderPtr>& holders);

// Whether `other` held the policy until `first`, which names the service, was created. Its aborts
// hold.
bool IsSuperseded(const Holder& other, const Holder& first);

// That of the first, with a problem for each other one that has annotations.
Policy PolicyIn(const std::vector<HolderPtr>& sorted);

}  // namespace podreg::internal

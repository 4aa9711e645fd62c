// The JSON that podreg prints and podregd serves.
#pragma once

#include <span>
#include <string>

#include "podreg/registry/registry.h"

namespace podreg::program {

// A service is spelled as in an annotation, and each node has its pod, its namespace, and any
// pod_zone too.
std::string ToJson(std::span<const Service> services);
std::string ToJson(const Result& result);

// With `named`, each also has its service and its addresses.
std::string ToJson(std::span<const Explanation> entries, bool named);

}  // namespace podreg::program

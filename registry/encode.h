// A service as JSON: for an annotation, and for the output of the programs.
#pragma once

#include <span>
#include <string>

#include "podreg/registry/registry.h"
#include "registry/record.h"

namespace podreg::internal {

std::string EncodeRecord(const Record& record);

// These show each node's pod and namespace too.
std::string ToJson(std::span<const Service> services);
std::string ToJson(const Result& result);

// With `named`, each claim also says which service it is to.
std::string ToJson(std::span<const Explanation> claims, bool named);

}  // namespace podreg::internal

// A policy as podregd and the commands show it.
#pragma once

#include "client/base/json.h"
#include "podreg/registry/policy.h"

namespace podreg::internal {

// As members of an object that is open.
inline JsonWriter& WritePolicy(const Policy& policy, JsonWriter& out) {
  out.Field("holder", policy.holder)
      .Key("values")
      .Strings(policy.values)
      .Key("problems")
      .BeginArray();
  for (const std::string& problem : policy.problems) out.String(problem);
  return out.EndArray().Field("outdated", policy.outdated);
}

}  // namespace podreg::internal

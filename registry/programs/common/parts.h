// What a service's plan gives each of its versions.
#pragma once

#include <map>
#include <string>

#include "podreg/registry/policy.h"

namespace podreg::program {

struct VersionPart {
  // Of all calls, from 0 to 1.
  double planned = 0;
  // What the load limit takes from it.
  double cut = 0;
  // Whether all of its pods have the share 0.
  bool is_at_zero = true;
  // Whether one of its nodes is live, or may well serve all the same.
  bool serves = false;
};

// In both, `snapshot` is from GetForCalls, and of one namespace. The first lasts as long as it
// does. The second has every version that has a pod.
const Policy& PolicyOf(const Snapshot& snapshot);
std::map<std::string, VersionPart> PartsOf(const Snapshot& snapshot);

}  // namespace podreg::program

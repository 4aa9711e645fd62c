// The fence: an announcement's entry counts only while the pod runs the containers that it ran when
// the entry was written. A live process stamps it again after a restart; a dead one cannot.
#pragma once

#include <string>

#include "podreg/client/object.h"
#include "registry/format/record.h"

namespace podreg::internal {

Stamp StampFor(const Object& pod, std::string owner);

// Empty if the stamp holds.
std::string WhyFenced(const Stamp& stamp, const Object& pod);

// An announcement removes only an entry with its own stamp. A call with no `owner` removes any.
inline bool MayRemove(const std::string& owner, const std::optional<Stamp>& stamp) {
  return owner.empty() || (stamp && stamp->owner == owner);
}

}  // namespace podreg::internal

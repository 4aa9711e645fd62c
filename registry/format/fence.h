// The fence: an announcement's entry counts only while the pod has the containers that it had when
// the entry was written. A live process stamps it again after a restart; a dead one cannot.
#pragma once

#include <string>

#include "podreg/client/object.h"
#include "registry/format/record.h"

namespace podreg::internal {

Stamp StampFor(const Object& pod, std::string owner);

// Empty if the stamp holds.
std::string WhyFenced(const Stamp& stamp, const Object& pod);

}  // namespace podreg::internal

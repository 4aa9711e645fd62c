// Pure functions that say whether a pod's entries are live.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "podreg/registry/registry.h"
#include "registry/format/dialect.h"

namespace podreg::internal {

enum class PodState { kLive, kTerminating, kNotRunning, kNotReady };

PodState StateOf(const Object& pod, bool include_not_ready);

// Leaves in `record` the completed nodes that a live pod would serve. If there are none, it
// returns the reason.
std::string KeepLiveNodes(PackedRecord& record, const Object& pod);

}  // namespace podreg::internal

// Pure functions from a pod to its entries, and to why one is not live.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "podreg/registry/registry.h"
#include "registry/decode.h"
#include "registry/dialect.h"
#include "watcher/cache/pod_map.h"

namespace podreg::internal {

enum class PodState { kLive, kTerminating, kNotRunning, kNotReady };

PodState StateOf(const Object& pod, bool include_not_ready);

// The non-empty annotations that have both of their labels.
AnnotationList FindEntries(const Object& pod, const DialectKeys& keys);

// The annotation as a service with at least one node, under the key that its name gives.
absl::StatusOr<PackedRecord*> ReadEntry(KeyValue annotation, const DialectKeys& keys,
                                        RecordDecoder& decoder);

// Leaves in `record` the completed nodes that a live pod would serve. If there are none, it
// returns the reason.
std::string KeepLiveNodes(PackedRecord& record, const Object& pod);

// Appends the pod's claims to `service`, or to any service if that is empty.
void ExplainPod(const Object& pod, const DialectKeys& keys, std::string_view service,
                bool include_not_ready, std::vector<Explanation>& out);

}  // namespace podreg::internal

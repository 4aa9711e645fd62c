#include "registry/read/liveness.h"

#include <algorithm>

#include "client/base/status.h"
#include "registry/format/fence.h"
#include "registry/format/node.h"

namespace podreg::internal {

PodState StateOf(const Object& pod, bool include_not_ready) {
  if (pod.deleting()) return PodState::kTerminating;
  if (pod.pod_phase() != "Running") return PodState::kNotRunning;
  return pod.pod_ready() || include_not_ready ? PodState::kLive : PodState::kNotReady;
}

std::string KeepLiveNodes(PackedRecord& record, const Object& pod) {
  std::vector<PackedNode>& nodes = record.nodes;
  if (std::string reason = record.stamp ? WhyFenced(*record.stamp, pod) : ""; !reason.empty()) {
    nodes.clear();
    return reason;
  }
  for (PackedNode& node : nodes) {
    if (!CompleteNode(node.id, node.address, node.filled_in, pod)) node.address.clear();
  }
  std::erase_if(nodes, [](const PackedNode& node) { return node.address.empty(); });
  if (nodes.size() > 1) {
    // Of nodes with one id, the first counts.
    std::ranges::stable_sort(nodes, {}, &PackedNode::id);
    nodes.erase(std::ranges::unique(nodes, {}, &PackedNode::id).begin(), nodes.end());
  }
  return nodes.empty() ? "the pod has no IP yet" : "";
}

}  // namespace podreg::internal

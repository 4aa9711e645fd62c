#include "registry/read/liveness.h"

#include <algorithm>
#include <map>

#include "client/base/status.h"
#include "registry/format/fence.h"
#include "registry/format/node.h"

namespace podreg::internal {
namespace {

std::string WhyPodIsNotLive(const Object& pod, bool include_not_ready) {
  switch (StateOf(pod, include_not_ready)) {
    case PodState::kTerminating: return "the pod is terminating";
    case PodState::kNotRunning: return Cat("the pod is ", pod.pod_phase(), ", not Running");
    case PodState::kNotReady: return "the pod is not Ready";
    case PodState::kLive: break;
  }
  return "";
}

// What a pod has under one key name.
struct KeyParts {
  bool selected = false;
  KeyValue annotation{};
};

std::map<std::string_view, KeyParts> PartsByKeyName(const Object& pod, const DialectKeys& keys) {
  std::map<std::string_view, KeyParts> parts;
  for (const auto& [key, value] : pod.labels()) {
    if (!key.starts_with(keys.selector_prefix) || value != kServiceLabel) continue;
    parts[key.substr(keys.selector_prefix.size())].selected = true;
  }
  for (const auto& [key, value] : pod.annotations()) {
    if (!key.starts_with(keys.annotation_prefix) || value.empty()) continue;
    parts[key.substr(keys.annotation_prefix.size())].annotation = {key, value};
  }
  return parts;
}

}  // namespace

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

void ExplainPod(const Object& pod, const DialectKeys& keys, std::string_view service,
                bool include_not_ready, std::vector<Explanation>& out) {
  RecordDecoder decoder;
  const bool typed = pod.labels().Find(keys.type_label) == kServiceLabel;
  for (const auto& [key_name, parts] : PartsByKeyName(pod, keys)) {
    if (!service.empty() && key_name != KeyName(service)) continue;
    Explanation explanation{.service = std::string(key_name),
                            .namespace_name = std::string(pod.namespace_name()),
                            .pod = std::string(pod.name()),
                            .dialect = std::string(keys.name)};
    if (parts.annotation.second.empty()) {
      explanation.reason =
          Cat("the annotation ", keys.Annotation(key_name), " is missing or empty");
    } else if (auto record = ReadEntry(parts.annotation, keys, decoder); !record.ok()) {
      explanation.reason = Cat("the annotation ", parts.annotation.first,
                               " is skipped: ", record.status().message());
    } else {
      explanation.service = (*record)->name;
      if (!service.empty() && explanation.service != service) continue;
      if (!typed || !parts.selected) {
        explanation.reason =
            Cat("the label ", typed ? keys.Selector(key_name) : Cat(keys.type_label), "=",
                kServiceLabel, " is missing");
      }
      if (explanation.reason.empty()) explanation.reason = WhyPodIsNotLive(pod, include_not_ready);
      if (explanation.reason.empty()) explanation.reason = KeepLiveNodes(**record, pod);
    }
    explanation.live = explanation.reason.empty();
    if (explanation.live) explanation.reason = pod.pod_ready() ? "Running and Ready" : "Running";
    out.push_back(std::move(explanation));
  }
}

}  // namespace podreg::internal

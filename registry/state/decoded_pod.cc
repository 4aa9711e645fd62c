#include "registry/state/decoded_pod.h"

#include <algorithm>

#include "client/base/digest.h"
#include "client/base/strings.h"
#include "registry/format/cordon.h"
#include "registry/format/fence.h"
#include "registry/format/node.h"

namespace podreg::internal {
namespace {

constexpr std::string_view kZoneLabel = "topology.kubernetes.io/zone";

std::string WhyStopped(const Object& pod) {
  if (pod.deleting()) return "the pod is terminating";
  return pod.pod_phase() == "Running" ? "" : Cat("the pod is ", pod.pod_phase(), ", not Running");
}

}  // namespace

const DecodedPod::Slot* DecodedPod::Find(size_t key) const {
  const auto* found = std::ranges::lower_bound(slots, key, {}, &Slot::key);
  return found != slots.end() && found->key == key ? found : nullptr;
}

std::string KeepServedNodes(PackedRecord& record, const Object& pod) {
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

std::shared_ptr<const DecodedPod> PodDecoder::Decode(const Object& pod, const DecodedPod* held) {
  // Finding a label takes a pass over them all, so none is looked for once for each entry.
  const std::string_view zone = pod.labels().Find(kZoneLabel).value_or("");
  const Cordons cordons(pod);
  const size_t status =
      Digest(pod.pod_ip(), pod.pod_second_ip(), pod.pod_restarts(), pod.pod_containers(),
             pod.pod_phase(), pod.pod_ready(), pod.deleting(), zone);
  DecodedPod decoded;
  for (const Dialect dialect : dialects_) {
    for (const StoredEntry& stored : FormatOf(dialect).Find(pod)) {
      if (!only_key_name_.empty() && stored.key_name != only_key_name_) continue;
      const std::string_view cordon = cordons.On(stored.key_name);
      const size_t key = Digest(dialect, stored.key_name);
      const size_t digest = Digest(status, stored.digest, cordon);
      const DecodedPod::Slot* known = held == nullptr ? nullptr : held->Find(key);
      const EntrySite site{pod.namespace_name(), pod.name(), zone, dialect};
      decoded.slots.push_back(
          known != nullptr && known->digest == digest
              ? *known
              : DecodedPod::Slot{key, digest, DecodeEntry(pod, stored, site, cordon)});
    }
  }
  if (decoded.slots.empty()) return nullptr;
  std::ranges::sort(decoded.slots, {}, &DecodedPod::Slot::key);
  return std::make_shared<const DecodedPod>(std::move(decoded));
}

EntryPtr PodDecoder::DecodeEntry(const Object& pod, const StoredEntry& stored,
                                 const EntrySite& site, std::string_view cordon) {
  auto [record, malformed, warning] = FormatOf(site.dialect).Read(pod, stored, records_);
  EntryFaults faults{.readable = record != nullptr,
                     .malformed = std::move(malformed),
                     .stopped = WhyStopped(pod),
                     .cordon = std::string(cordon),
                     .warning = std::move(warning),
                     .stored_digest = stored.digest};
  if (record == nullptr) {
    record = records_.Keep({});
    record->name = stored.key_name;
  } else if (faults.malformed.empty()) {
    faults.no_nodes = KeepServedNodes(*record, pod);
  } else {
    record->nodes.clear();
  }
  const std::shared_ptr<Entry> entry = factory_.Make(*record, site);
  entry->ready = pod.pod_ready();
  if (entry->nodes.empty() || !faults.stopped.empty() || !cordon.empty()) {
    entry->faults = std::make_unique<const EntryFaults>(std::move(faults));
  }
  return entry;
}

}  // namespace podreg::internal

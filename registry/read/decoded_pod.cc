#include "registry/read/decoded_pod.h"

#include <algorithm>

#include "client/base/digest.h"
#include "client/base/status.h"
#include "registry/format/traffic.h"
#include "registry/read/liveness.h"

namespace podreg::internal {

const DecodedEntry* DecodedPod::Counterpart(const DecodedEntry& other) const {
  const auto* found = std::ranges::lower_bound(entries, other.place(), {}, &DecodedEntry::place);
  return found != entries.end() && found->place() == other.place() ? found : nullptr;
}

DecodedPodPtr PodDecoder::Decode(const Object& pod, const DecodedPod* held) {
  // Finding a label takes a pass over them all, so none is looked for once for each entry.
  const std::string_view zone = pod.labels().Find(kZoneLabel).value_or("");
  const Cordons cordons(pod);
  const size_t context =
      Digest(pod.pod_ip(), pod.pod_second_ip(), pod.pod_restarts(), pod.pod_containers(), zone);
  DecodedPod::Entries entries;
  size_t digest = 0;
  const auto wanted = [&](std::string_view key_name) {
    return only_key_name_.empty() || key_name == only_key_name_;
  };
  // `text` is a digest of what the pod has under the entry's keys.
  const auto add = [&](Dialect dialect, std::string_view key_name, size_t text, auto decode) {
    const std::string_view cordon = cordons.On(key_name);
    DecodedEntry& entry = entries.emplace_back(DecodedEntry{
        .key = Digest(key_name), .dialect = dialect, .digest = Digest(context, text, cordon)});
    const DecodedEntry* known = held == nullptr ? nullptr : held->Counterpart(entry);
    if (known != nullptr && known->digest == entry.digest) {
      entry = *known;
    } else {
      decode(cordon, entry);
    }
    digest = Digest(digest, entry.key, entry.digest);
  };
  for (const Dialect dialect : dialects_) {
    for (const StoredEntry& stored : FormatOf(dialect).Find(pod)) {
      if (!wanted(stored.key_name)) continue;
      add(dialect, stored.key_name, stored.digest,
          [&](std::string_view cordon, DecodedEntry& entry) {
            DecodeEntry(pod, stored, zone, cordon, entry);
          });
    }
  }
  std::ranges::sort(entries, {}, &DecodedEntry::place);
  // A store compares only what an Object has, and a restored etcd can repeat a version.
  const size_t version = Digest(digest, pod.resource_version());
  return std::make_shared<const DecodedPod>(
      ObjectFields{.namespace_name = pod.namespace_name(),
                   .name = pod.name(),
                   .uid = pod.uid(),
                   .resource_version = {reinterpret_cast<const char*>(&version), sizeof version},
                   .deleting = pod.deleting(),
                   .pod_phase = pod.pod_phase(),
                   .pod_ready = pod.pod_ready()},
      std::move(entries));
}

void PodDecoder::DecodeEntry(const Object& pod, const StoredEntry& stored, std::string_view zone,
                             std::string_view cordon, DecodedEntry& entry) {
  auto [record, fault, warning] = FormatOf(entry.dialect).Read(pod, stored, records_);
  EntryFaults faults{.readable = record != nullptr,
                     .malformed = std::move(fault),
                     .warning = std::move(warning),
                     .cordon = std::string(cordon)};
  if (faults.malformed.empty()) faults.no_nodes = KeepLiveNodes(*record, pod);
  if (faults.malformed.empty() && faults.no_nodes.empty()) {
    entry.nodes = factory_.Make(*record, {pod.namespace_name(), pod.name(), zone, entry.dialect});
    if (cordon.empty()) return;
  }
  faults.service = record == nullptr ? stored.key_name : record->name;
  faults.text_digest = stored.digest;
  entry.faults = std::make_shared<const EntryFaults>(std::move(faults));
}

}  // namespace podreg::internal

#include "registry/read/decoded_pod.h"

#include <algorithm>

#include "absl/hash/hash.h"
#include "client/base/status.h"
#include "registry/format/traffic.h"
#include "registry/read/liveness.h"

namespace podreg::internal {
namespace {

template <typename... Parts>
size_t Digest(const Parts&... parts) {
  return absl::Hash<std::tuple<const Parts&...>>()(std::tie(parts...));
}

}  // namespace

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
    if (dialect == Dialect::kKratos) {
      const KratosEntry text = KratosEntry::On(pod);
      if (text.name.empty() || !wanted(text.name)) continue;
      add(dialect, text.name, Digest(text.version, text.metadata, text.protocols, pod.pod_ports()),
          [&](std::string_view cordon, DecodedEntry& entry) {
            DecodeKratos(pod, text, zone, cordon, entry);
          });
      continue;
    }
    const DialectKeys& keys = KeysOf(dialect);
    const bool typed = pod.labels().Find(keys.type_label) == kServiceLabel;
    for (const EntryParts& parts : FindEntries(pod, keys)) {
      if (!wanted(parts.key_name)) continue;
      add(dialect, parts.key_name, Digest(typed, parts.selected, parts.annotation.second),
          [&](std::string_view cordon, DecodedEntry& entry) {
            DecodeEntry(pod, parts, typed, zone, cordon, entry);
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

void PodDecoder::DecodeEntry(const Object& pod, const EntryParts& parts, bool typed,
                             std::string_view zone, std::string_view cordon, DecodedEntry& entry) {
  const DialectKeys& keys = KeysOf(entry.dialect);
  const auto [key, text] = parts.annotation;
  EntryFaults faults{.cordon = std::string(cordon)};
  std::string_view service = parts.key_name;
  if (text.empty()) {
    faults.readable = false;
    faults.malformed = Cat("the annotation ", keys.Annotation(service), " is missing or empty");
  } else if (const auto record = ReadEntry(parts.annotation, keys, records_); !record.ok()) {
    faults.readable = false;
    faults.malformed = Cat("the annotation ", key, " is skipped: ", record.status().message());
    if (typed && parts.selected) {
      faults.warning = Cat("skipping ", key, " on pod ", pod.namespace_name(), "/", pod.name(),
                           ": ", record.status().message());
    }
  } else if (service = (*record)->name; !typed || !parts.selected) {
    faults.malformed =
        Cat("the label ", typed ? keys.Selector(parts.key_name) : Cat(keys.type_label), "=",
            kServiceLabel, " is missing");
  } else if (faults.no_nodes = KeepLiveNodes(**record, pod); faults.no_nodes.empty()) {
    entry.nodes = factory_.Make(**record, {pod.namespace_name(), pod.name(), zone, entry.dialect});
    if (cordon.empty()) return;
  }
  faults.service = service;
  faults.text_digest = Digest(text);
  entry.faults = std::make_shared<const EntryFaults>(std::move(faults));
}

void PodDecoder::DecodeKratos(const Object& pod, const KratosEntry& text, std::string_view zone,
                              std::string_view cordon, DecodedEntry& entry) {
  EntryFaults faults{.service = text.name, .cordon = std::string(cordon)};
  if (absl::StatusOr<KratosRecord> read = ReadKratos(text, pod, records_); !read.ok()) {
    faults.malformed = Cat("it is skipped: ", read.status().message());
    faults.warning = Cat("skipping the kratos entry on pod ", pod.namespace_name(), "/", pod.name(),
                         ": ", read.status().message());
  } else if (read->record.nodes.empty()) {
    faults.no_nodes = "the pod declares no containerPort, and this dialect has a node for each";
  } else if (faults.no_nodes = KeepLiveNodes(read->record, pod); faults.no_nodes.empty()) {
    entry.nodes =
        factory_.Make(read->record, {pod.namespace_name(), pod.name(), zone, entry.dialect});
    if (cordon.empty()) return;
  }
  faults.text_digest = Digest(text.metadata, text.protocols);
  entry.faults = std::make_shared<const EntryFaults>(std::move(faults));
}

}  // namespace podreg::internal

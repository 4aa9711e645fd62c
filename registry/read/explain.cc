#include "registry/read/explain.h"

#include <algorithm>
#include <map>

#include "client/base/status.h"
#include "registry/format/traffic.h"
#include "registry/read/liveness.h"
#include "watcher/cache/object_key.h"

namespace podreg::internal {
namespace {

// Both are NAMESPACE/POD.
const char* Unless(const std::string& winner, const std::string& loser) {
  const bool neighbours = winner.starts_with(loser.substr(0, loser.find('/') + 1));
  return neighbours ? "" : ", unless a target names the namespace";
}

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

std::string ValueIn(const Metadata& metadata, const char* key) {
  const auto found = metadata.find(key);
  return found == metadata.end() ? "unset" : Quote(found->second);
}

// Takes the entries in the order in which they win.
class Explainer {
 public:
  Explainer(std::string_view service, const RegistryOptions& options)
      : service_(service), options_(options) {}

  void AddPod(const Object& pod, Dialect dialect, std::vector<Explanation>& out) {
    const DialectKeys& keys = KeysOf(dialect);
    const Cordons cordons(pod);
    for (const auto& [key_name, parts] : PartsByKeyName(pod, keys)) {
      if (!service_.empty() && key_name != KeyName(service_)) continue;
      Explanation entry{.service = std::string(key_name),
                        .namespace_name = std::string(pod.namespace_name()),
                        .pod = std::string(pod.name()),
                        .dialect = std::string(keys.name)};
      const auto record =
          ReadEntry({keys.Annotation(key_name), parts.annotation.second}, keys, decoder_);
      if (record.ok()) entry.service = (*record)->name;
      if (record.ok() && !service_.empty() && entry.service != service_) continue;
      if (std::ranges::count(options_.dialects, dialect) == 0) {
        entry.reason = Cat("this registry does not read the ", keys.name, " dialect");
      } else if (parts.annotation.second.empty()) {
        entry.reason = Cat("the annotation ", keys.Annotation(key_name), " is missing or empty");
      } else if (!record.ok()) {
        entry.reason = Cat("the annotation ", parts.annotation.first,
                           " is skipped: ", record.status().message());
      } else {
        entry.reason = WhyNotLive(pod, keys, key_name, parts, cordons, **record);
        if (entry.reason.empty()) AddLive(pod, (*record)->ToRecord().service, entry);
      }
      out.push_back(std::move(entry));
    }
  }

 private:
  struct Winner {
    std::string pod;
    std::string address{};
    Metadata metadata{};
  };

  std::string WhyNotLive(const Object& pod, const DialectKeys& keys, std::string_view key_name,
                         const KeyParts& parts, const Cordons& cordons,
                         PackedRecord& record) const {
    const bool typed = pod.labels().Find(keys.type_label) == kServiceLabel;
    if (!typed || !parts.selected) {
      return Cat("the label ", typed ? keys.Selector(key_name) : Cat(keys.type_label), "=",
                 kServiceLabel, " is missing");
    }
    const std::string of_pod = WhyPodIsNotLive(pod, options_.include_not_ready);
    const std::string_view cordon = options_.include_cordoned ? "" : cordons.On(key_name);
    if (!cordon.empty()) return Cat("it is cordoned: ", cordon, of_pod.empty() ? "" : "; ", of_pod);
    return of_pod.empty() ? KeepLiveNodes(record, pod) : of_pod;
  }

  void AddLive(const Object& pod, const Service& service, Explanation& entry) {
    const std::string name = Cat(pod.namespace_name(), "/", pod.name());
    entry.reason = pod.pod_ready() ? "Running and Ready" : "Running";
    for (const Node& node : service.nodes) {
      const Winner& winner =
          nodes_.try_emplace({service.name, service.version, node.id}, Winner{name, node.address})
              .first->second;
      if (winner.pod == name || winner.address == node.address) {
        entry.live = true;
      } else {
        entry.reason += Cat("; its node ", Quote(node.id), " is hidden by pod ", winner.pod,
                            ", which announces the same id", Unless(winner.pod, name));
      }
    }
    const Winner& lowest = versions_
                               .try_emplace({service.name, service.version},
                                            Winner{.pod = name, .metadata = service.metadata})
                               .first->second;
    for (const char* key : kTrafficKeys) {
      const std::string ours = ValueIn(service.metadata, key);
      const std::string theirs = ValueIn(lowest.metadata, key);
      if (ours == theirs) continue;
      entry.reason += Cat("; its ", key, " is ", ours, ", but that of pod ", lowest.pod,
                          " wins, which is ", theirs, Unless(lowest.pod, name));
    }
    for (const std::string& problem : TrafficProblems(service)) entry.reason += "; " + problem;
  }

  const std::string_view service_;
  const RegistryOptions& options_;
  RecordDecoder decoder_;
  std::map<std::array<std::string, 3>, Winner> nodes_;
  std::map<std::array<std::string, 2>, Winner> versions_;
};

}  // namespace

std::vector<Explanation> Explain(std::vector<ObjectPtr> pods, std::span<const Dialect> dialects,
                                 std::string_view service, const RegistryOptions& options) {
  const auto key = [](const ObjectPtr& pod) { return KeyOf(pod); };
  std::ranges::sort(pods, {}, key);
  pods.erase(std::ranges::unique(pods, {}, key).begin(), pods.end());
  Explainer explainer(service, options);
  std::vector<Explanation> entries;
  for (const ObjectPtr& pod : pods) {
    for (const Dialect dialect : dialects) explainer.AddPod(*pod, dialect, entries);
  }
  std::ranges::sort(entries, {}, [](const Explanation& entry) {
    return std::tie(entry.namespace_name, entry.pod, entry.dialect, entry.service);
  });
  return entries;
}

}  // namespace podreg::internal

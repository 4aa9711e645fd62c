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

std::string ValueIn(const Metadata& metadata, const char* key) {
  const auto found = metadata.find(key);
  return found == metadata.end() ? "unset" : Quote(found->second);
}

std::string_view ServiceOf(const DecodedEntry& entry) {
  return entry.faults ? std::string_view(entry.faults->service) : entry.nodes->name();
}

// Takes the entries in the order in which they win.
class Explainer {
 public:
  explicit Explainer(const RegistryOptions& options) : options_(options) {}

  Explanation Add(const DecodedPod& pod, const DecodedEntry& decoded) {
    const std::string_view dialect = FormatOf(decoded.dialect).name();
    Explanation entry{.service = std::string(ServiceOf(decoded)),
                      .namespace_name = std::string(pod.namespace_name()),
                      .pod = std::string(pod.name()),
                      .dialect = std::string(dialect)};
    entry.reason = std::ranges::count(options_.dialects, decoded.dialect) == 0
                       ? Cat("this registry does not read the ", dialect, " dialect")
                       : WhyNotLive(pod, decoded.faults ? *decoded.faults : EntryFaults());
    if (!entry.reason.empty()) return entry;
    Service service = decoded.nodes->ToService();
    for (const EntryNode& node : decoded.nodes->nodes)
      service.nodes.push_back(decoded.nodes->ToNode(node));
    AddLive(pod, service, entry);
    return entry;
  }

 private:
  struct Winner {
    std::string pod;
    std::string address{};
    Metadata metadata{};
  };

  std::string WhyNotLive(const Object& pod, const EntryFaults& faults) const {
    if (!faults.malformed.empty()) return faults.malformed;
    const std::string of_pod = WhyPodIsNotLive(pod, options_.include_not_ready);
    if (!faults.cordon.empty() && !options_.include_cordoned) {
      return Cat("it is cordoned: ", faults.cordon, of_pod.empty() ? "" : "; ", of_pod);
    }
    return of_pod.empty() ? faults.no_nodes : of_pod;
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

  const RegistryOptions& options_;
  std::map<std::array<std::string, 3>, Winner> nodes_;
  std::map<std::array<std::string, 2>, Winner> versions_;
};

}  // namespace

std::vector<Explanation> Explain(std::span<const DecodedPodPtr> pods, std::string_view service,
                                 const RegistryOptions& options) {
  std::map<std::pair<ObjectKey, Dialect>, const DecodedPod*> in_order;
  for (const DecodedPodPtr& pod : pods) {
    for (const DecodedEntry& entry : pod->entries) {
      in_order.try_emplace({{pod->namespace_name(), pod->name()}, entry.dialect}, pod.get());
    }
  }
  Explainer explainer(options);
  std::vector<Explanation> entries;
  for (const auto& [place, pod] : in_order) {
    for (const DecodedEntry& entry : pod->entries) {
      // Another name can give the same key.
      const bool named = service.empty() || ServiceOf(entry) == service ||
                         (entry.faults && !entry.faults->readable);
      if (named && entry.dialect == place.second) entries.push_back(explainer.Add(*pod, entry));
    }
  }
  std::ranges::sort(entries, {}, [](const Explanation& entry) {
    return std::tie(entry.namespace_name, entry.pod, entry.dialect, entry.service);
  });
  return entries;
}

}  // namespace podreg::internal

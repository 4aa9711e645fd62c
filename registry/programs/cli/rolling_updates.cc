#include "registry/programs/cli/rolling_updates.h"

#include <algorithm>
#include <map>

#include "client/base/json.h"
#include "client/base/strings.h"
#include "registry/state/snapshot_control.h"

namespace podreg::cli {
namespace {

using internal::Entry;

// Empty if nothing would replace the pod in a rolling update.
std::string WorkloadOf(const Object& pod) {
  using internal::Cat, internal::Member, internal::Text;
  internal::JsonParser parser;
  const absl::StatusOr<const internal::Json*> json = parser.Parse(pod.json());
  if (!json.ok()) return "";
  // A Deployment names its ReplicaSets so, and reading those would take another right.
  const std::string suffix = Cat("-", pod.labels().Find("pod-template-hash").value_or(""));
  for (const internal::Json& owner :
       internal::Items(Member(Member(**json, "metadata"), "ownerReferences"))) {
    const std::string_view kind = Text(Member(owner, "kind"));
    const std::string_view name = Text(Member(owner, "name"));
    if (kind == "ReplicaSet" && name.ends_with(suffix))
      return Cat("deployment/", name.substr(0, name.size() - suffix.size()));
    if (kind == "StatefulSet") return Cat("statefulset/", name);
    if (kind == "DaemonSet") return Cat("daemonset/", name);
  }
  return "";
}

// The youngest of each version, among pods whose names differ only in their last part.
std::vector<const Entry*> Samples(const Snapshot& snapshot) {
  std::map<std::pair<std::string_view, std::string_view>, const Entry*> by_kind;
  for (const internal::Claim* claim :
       internal::SnapshotControl::Claims(snapshot, internal::Reach::kPlan)) {
    const Entry& entry = *claim->entry;
    if (entry.pod().empty()) continue;
    const Entry*& youngest =
        by_kind[{entry.pod().substr(0, entry.pod().rfind('-')), entry.version}];
    if (youngest == nullptr || youngest->facts.created < entry.facts.created) youngest = &entry;
  }
  std::vector<const Entry*> samples;
  samples.reserve(by_kind.size());
  for (const auto& [kind, entry] : by_kind) samples.push_back(entry);
  return samples;
}

}  // namespace

std::set<std::string> WorkloadsRollingTo(const std::string& version, const Snapshot& snapshot,
                                         Client& client) {
  const CallOptions call{.deadline = After(std::chrono::seconds(5))};
  // When each workload last made a pod of the version, and one of another.
  std::map<std::string, uint32_t> ours;
  std::map<std::string, uint32_t> others;
  for (const Entry* entry : Samples(snapshot)) {
    const absl::StatusOr<ObjectList> found =
        client.List({.resource = Resource::Pods(),
                     .namespace_name = std::string(entry->namespace_name()),
                     .field_selector = internal::Cat("metadata.name=", entry->pod()),
                     .representation = Representation::kWhole},
                    call);
    if (!found.ok() || found->objects.empty()) continue;
    const Object& pod = *found->objects.front();
    // The update has been undone already, and another undo would bring it back.
    if (entry->version == version && pod.deleting()) continue;
    uint32_t& last = (entry->version == version ? ours : others)[WorkloadOf(pod)];
    last = std::max(last, entry->facts.created);
  }
  std::set<std::string> rolling;
  for (const auto& [workload, last] : ours) {
    if (!workload.empty() && others.contains(workload) && others[workload] <= last)
      rolling.insert(workload);
  }
  return rolling;
}

}  // namespace podreg::cli

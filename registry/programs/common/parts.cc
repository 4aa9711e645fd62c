#include "registry/programs/common/parts.h"

#include "registry/policy/objections.h"

namespace podreg::program {

const Policy& PolicyOf(const Snapshot& snapshot) {
  const internal::ServiceState* state = internal::SnapshotControl::StateOf(snapshot);
  return state != nullptr && state->policy ? *state->policy : *internal::NoPolicy();
}

std::map<std::string, VersionPart> PartsOf(const Snapshot& snapshot) {
  const Policy& policy = PolicyOf(snapshot);
  std::map<std::string, VersionPart> parts;
  for (const auto& [version, share, serves] : internal::PodsByVersion(snapshot).Under(policy)) {
    parts[version].is_at_zero &= share.at_zero();
    parts[version].serves |= serves;
  }
  const Plan plan = internal::PlanAtAnyPort(policy, snapshot);
  for (const PlanGroup& group : plan.groups) {
    for (const PlannedNode& node : group.nodes) {
      VersionPart& part = parts[node.version->version];
      part.planned += node.share;
      if (internal::IsCut(group)) part.cut += node.share * ((group.due / group.share) - 1);
    }
  }
  return parts;
}

}  // namespace podreg::program

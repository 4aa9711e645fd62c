#include "podreg/registry/resolver.h"

#include <algorithm>

#include "absl/container/flat_hash_map.h"
#include "client/base/status.h"
#include "registry/api/other_reader.h"
#include "registry/balance/node_classes.h"
#include "registry/balance/rules.h"

namespace podreg {

TargetResolver::TargetResolver(Target target, std::string zone)
    : target_(std::move(target)),
      zone_(std::move(zone)),
      nodes_(std::make_unique<internal::NodeClasses>(
          target_, nullptr, [](const internal::Claim& claim) {
            return internal::IpKeyOf(claim.node->id(), claim.node->address());
          })) {}

TargetResolver& TargetResolver::operator=(const TargetResolver& other) {
  if (this == &other) return *this;
  TargetResolver fresh(other);
  target_ = other.target_;
  zone_ = other.zone_;
  nodes_.swap(fresh.nodes_);
  return *this;
}

TargetResolver::~TargetResolver() = default;

absl::StatusOr<Resolution> TargetResolver::Resolve(Registry& registry) {
  PODREG_RETURN_IF_ERROR(Refresh(registry).status());
  return ResolveFor(zone_);
}

absl::StatusOr<bool> TargetResolver::Refresh(Registry& registry) {
  PODREG_ASSIGN_OR_RETURN(other_reader_, internal::OtherReader(registry, target_));
  absl::StatusOr<Snapshot> snapshot =
      (other_reader_ ? *other_reader_ : registry).GetForCalls(target_.service);
  if (absl::IsNotFound(snapshot.status())) snapshot = Snapshot();
  PODREG_RETURN_IF_ERROR(snapshot.status());
  const bool changed = nodes_->MoveTo(*snapshot);
  if (nodes_->members().empty() &&
      (target_.service + target_.filter.version).find('(') != std::string::npos &&
      !std::exchange(has_hinted_, true)) {
    Log(LogLevel::kWarning,
        internal::Cat(
            "service ", internal::Quote(target_.service),
            ": no node matches; if a filter is meant, write NAME(KEY=VALUE,...) with no '@'"));
  }
  return changed;
}

bool TargetResolver::HasNodeIn(std::string_view zone) const {
  return std::ranges::any_of(nodes_->fleet().classes(),
                             [&](const auto& one) { return one.first.zone == zone; });
}

const Policy& TargetResolver::policy() const { return *nodes_->fleet().policy(); }

Resolution TargetResolver::ResolveFor(std::string_view zone) const {
  const internal::ClassPlan plan = internal::ApplyRules(nodes_->fleet(), zone);
  Resolution resolution{.policy = plan.policy, .why_empty = plan.why_empty};
  // All of an endpoint but its address, with the number of its group.
  absl::flat_hash_map<const internal::NodeClass*, std::pair<IpEndpoint, size_t>> parts;
  for (const internal::ClassGroup& group : plan.groups) {
    const bool by_zone = group.zoning == internal::Zoning::kApplies;
    for (const internal::PlannedClass& one : group.classes) {
      parts[one.nodes] = {{.weight = one.weight,
                           .priority = group.PriorityOf(one),
                           .share = group.share * one.part,
                           .zone = std::string(by_zone && one.part > 0 ? one.nodes->zone : ""),
                           .part = one.part,
                           .version = one.nodes->version()},
                          resolution.groups.size()};
    }
    resolution.groups.push_back({.version = group.version,
                                 .share = group.share,
                                 .is_base = group.is_base(),
                                 .stands_by = group.role == internal::Role::kStandsBy});
    resolution.groups.back().endpoints.reserve(group.count);
  }
  for (const auto& [key, member] : nodes_->members()) {
    const auto found = parts.find(&member.in->first);
    if (found == parts.end()) continue;
    const auto& [alike, group] = found->second;
    IpEndpoint& endpoint = resolution.groups[group].endpoints.emplace_back(alike);
    endpoint.ip = key.host;
    endpoint.port = key.port;
  }
  return resolution;
}

}  // namespace podreg

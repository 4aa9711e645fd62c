#include "podreg/registry/resolver.h"

#include <algorithm>

#include "absl/container/flat_hash_map.h"
#include "client/base/status.h"
#include "registry/balance/node_classes.h"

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
  absl::StatusOr<Snapshot> snapshot = registry.GetService(target_.service);
  if (absl::IsNotFound(snapshot.status())) snapshot = Snapshot();
  PODREG_RETURN_IF_ERROR(snapshot.status());
  const bool changed = nodes_->MoveTo(*snapshot);
  if (nodes_->counts().empty() &&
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
  return std::ranges::any_of(nodes_->counts(),
                             [&](const auto& one) { return one.first.zone == zone; });
}

Resolution TargetResolver::ResolveFor(std::string_view zone) const {
  const internal::ClassPlan plan = internal::ApplyRules(nodes_->counts(), zone);
  Resolution resolution{.policy = plan.policy};
  // With the number of its group.
  absl::flat_hash_map<const internal::NodeClass*, std::pair<const internal::PlannedClass*, size_t>>
      parts;
  for (const internal::ClassGroup& group : plan.groups) {
    if (group.share == 0) continue;
    size_t count = 0;
    for (const internal::PlannedClass& one : group.classes) {
      parts[one.nodes] = {&one, resolution.groups.size()};
      count += one.count;
    }
    resolution.groups.emplace_back(EndpointGroup{group.version, group.share})
        .endpoints.reserve(count);
  }
  for (const auto& [key, member] : nodes_->members()) {
    const auto found = parts.find(&member.in->first);
    if (found == parts.end()) continue;
    const auto [part, group] = found->second;
    resolution.groups[group].endpoints.push_back(
        {key.host, key.port, part->weight, part->priority, part->share});
  }
  return resolution;
}

}  // namespace podreg

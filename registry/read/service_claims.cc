#include "registry/read/service_claims.h"

#include <algorithm>

#include "client/base/strings.h"
#include "podreg/client/log.h"
#include "registry/api/snapshot_control.h"

namespace podreg::internal {
namespace {

// Takes winners in the order of their versions and ids.
class VersionBuilder {
 public:
  void Add(const Claim& claim) {
    const LiveEntry& entry = *claim.entry;
    if (versions_.empty() || versions_.back().lowest->version() != entry.version()) {
      versions_.push_back({.lowest = &entry});
    }
    Version& version = versions_.back();
    if (entry.origin() < version.lowest->origin()) version.lowest = &entry;
    version.nodes.push_back(entry.ToNode(*claim.node));
  }

  std::vector<Service> Take() {
    std::vector<Service> services;
    services.reserve(versions_.size());
    for (Version& version : versions_) {
      services.emplace_back(version.lowest->ToService()).nodes = std::move(version.nodes);
    }
    return services;
  }

 private:
  struct Version {
    const LiveEntry* lowest;
    std::vector<Node> nodes{};
  };

  std::vector<Version> versions_;
};

bool SameNode(const Claim& a, const Claim& b) {
  return a.node->id() == b.node->id() && a.entry->version() == b.entry->version();
}

std::string PodOf(const Claim& claim) {
  return Cat(claim.entry->namespace_name(), "/", claim.entry->pod());
}

}  // namespace

bool ServiceClaims::Order::operator()(const Claim& a, const Claim& b) const {
  const auto order =
      std::pair(a.entry->version(), a.node->id()) <=> std::pair(b.entry->version(), b.node->id());
  return order == 0 ? a.entry->origin() < b.entry->origin() : order < 0;
}

std::array<NodeChange, 2> ServiceClaims::Replace(const Claim& before, const Claim& after) {
  const Claim& subject = after ? after : before;
  auto at = claims_.lower_bound(subject);
  if (before) at = claims_.erase(at);
  const auto rival = [&](const Claim& claim) { return SameNode(claim, subject) ? claim : Claim(); };
  const Claim lower = at == claims_.begin() ? Claim() : rival(*std::prev(at));
  const Claim higher = at == claims_.end() ? Claim() : rival(*at);
  if (after) {
    claims_.insert(at, after);
    if (lower) ReportIfHiding(lower, after);
    if (higher) ReportIfHiding(after, higher);
  } else if (!lower && !higher && !reported_.empty()) {
    reported_.erase({std::string(subject.entry->version()), std::string(subject.node->id())});
  }

  const auto change = [&](bool by_namespace) -> NodeChange {
    const auto competes = [&](const Claim& other) {
      return other &&
             (!by_namespace || other.entry->namespace_name() == subject.entry->namespace_name());
    };
    if (competes(lower)) return {};
    const Claim next = competes(higher) ? higher : Claim();
    return {.before = before ? before : next,
            .after = after ? after : next,
            .by_namespace = by_namespace};
  };
  return {change(false), change(true)};
}

void ServiceClaims::ReportIfHiding(const Claim& winner, const Claim& hidden) {
  if (winner.node->address() == hidden.node->address() || PodOf(winner) == PodOf(hidden) ||
      !reported_.emplace(winner.entry->version(), winner.node->id()).second) {
    return;
  }
  Log(LogLevel::kWarning,
      Cat("service ", Quote(winner.entry->name()), ": pods ", PodOf(winner), " and ", PodOf(hidden),
          " announce the node ", Quote(winner.node->id()),
          " at different addresses, and one hides the other; give each an id of its own"));
}

std::vector<Service> ServiceClaims::Versions() const {
  VersionBuilder builder;
  ForEachWinner(false, [&](const Claim& claim) { builder.Add(claim); });
  return builder.Take();
}

Snapshot ServiceClaims::MakeSnapshot() const {
  std::map<std::string, std::vector<Service>> by_namespace;
  const auto differ = [](const Claim& a, const Claim& b) {
    return a.entry->namespace_name() != b.entry->namespace_name();
  };
  if (std::adjacent_find(claims_.begin(), claims_.end(), differ) != claims_.end()) {
    std::map<std::string_view, VersionBuilder> builders;
    ForEachWinner(true,
                  [&](const Claim& claim) { builders[claim.entry->namespace_name()].Add(claim); });
    for (auto& [name, builder] : builders) by_namespace.emplace(name, builder.Take());
  }
  return SnapshotControl::Make(Versions(), std::move(by_namespace));
}

}  // namespace podreg::internal

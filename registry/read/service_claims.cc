#include "registry/read/service_claims.h"

#include "client/base/strings.h"
#include "podreg/client/log.h"

namespace podreg::internal {
namespace {

bool SameNode(const Claim& a, const Claim& b) {
  return a.node->id() == b.node->id() && a.entry->version() == b.entry->version();
}

std::string PodOf(const Claim& claim) {
  return Cat(claim.entry->namespace_name(), "/", claim.entry->pod());
}

}  // namespace

std::array<NodeChange, 2> ServiceClaims::Replace(const Claim& before, const Claim& after) {
  const Claim& subject = after ? after : before;
  const auto at =
      claims_.PartitionPoint([&](const Claim& claim) { return Precedes(claim, subject); });
  const auto above = before ? std::ranges::next(at) : at;
  const auto rival = [&](const Claim& claim) { return SameNode(claim, subject) ? claim : Claim(); };
  const Claim lower = at == claims_.begin() ? Claim() : rival(*at.Previous());
  const Claim higher = above == claims_.end() ? Claim() : rival(*above);
  if (before && after) {
    claims_.Set(at, after);
  } else {
    after ? claims_.Insert(at, after) : claims_.Erase(at);
    if (!lower && !higher) after ? ++node_count_ : --node_count_;
  }
  if (after) {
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

}  // namespace podreg::internal

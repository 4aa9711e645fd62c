#include "registry/plugins/grpc/answers.h"

#include "client/base/guarded.h"
#include "client/base/strings.h"
#include "podreg/client/log.h"

namespace podreg::internal {
namespace {

// No node's zone, since no entry can hold bytes that are not UTF-8.
constexpr const char* kElsewhere = "\xff";

}  // namespace

Answers::Answers(std::string name, absl::StatusOr<Target> target, bool counts_calls)
    : name_(std::move(name)),
      counts_calls_(counts_calls),
      fault_(target.status()),
      resolver_(std::move(target).value_or(Target())) {
  if (!fault_.ok()) Log(LogLevel::kWarning, Cat("an xDS client's target: ", fault_.message()));
}

void Answers::Refresh(Registry& registry) {
  if (target().service.empty()) return;
  const absl::StatusOr<bool> changed = Guarded("the registry", [&] {
    absl::StatusOr<bool> outcome = resolver_.Refresh(registry);
    if (!outcome.ok()) Log(LogLevel::kWarning, ToStd(outcome.status().message()));
    return outcome;
  });
  const bool refused =
      absl::IsPermissionDenied(changed.status()) || absl::IsFailedPrecondition(changed.status());
  if (!changed.ok() && (resolved_ || !refused)) return;
  if (changed.value_or(true) || !resolved_) by_zone_.clear();
  fault_ = changed.status();
  resolved_ = changed.ok();
}

std::shared_ptr<const Resources> Answers::For(const Zone& zone) {
  const Policy& policy = resolver_.policy();
  // Callers may all sit in one zone, so one that was found counts only if the policy says so.
  const bool counts = !zone.name.empty() && (!zone.is_found || policy.zones != ZonePolicy::kUnset);
  // For a caller with no zone, a plan takes this process's, which only a local caller shares.
  const char* none = policy.caller_zone.empty() || zone == Zone() ? "" : kElsewhere;
  const std::string key = counts && resolver_.HasNodeIn(zone.name) ? zone.name : none;
  auto& [near, kept] = *by_zone_.try_emplace(key).first;
  if (kept) return kept;
  if (fault_.ok() && !resolved_) return kept = std::make_shared<Resources>(name_, counts_calls_);
  return kept = std::make_shared<Resources>(
             name_, fault_.ok() ? resolver_.ResolveFor(near) : Resolution{.why_empty = fault_},
             counts_calls_);
}

}  // namespace podreg::internal

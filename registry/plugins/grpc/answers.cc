#include "registry/plugins/grpc/answers.h"

#include "client/base/guarded.h"
#include "client/base/strings.h"
#include "podreg/client/log.h"

namespace podreg::internal {

Answers::Answers(std::string name, absl::StatusOr<Target> target)
    : name_(std::move(name)),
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

std::shared_ptr<const Resources> Answers::For(const std::string& zone) {
  auto& [near, kept] = *by_zone_.try_emplace(resolver_.HasNodeIn(zone) ? zone : "").first;
  if (kept) return kept;
  if (fault_.ok() && !resolved_) return kept = std::make_shared<Resources>(name_);
  return kept = std::make_shared<Resources>(
             name_, fault_.ok() ? resolver_.ResolveFor(near) : Resolution{.why_empty = fault_});
}

}  // namespace podreg::internal

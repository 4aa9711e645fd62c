#include "registry/plugins/grpc/answers.h"

#include "client/base/guarded.h"
#include "client/base/strings.h"
#include "podreg/client/log.h"

namespace podreg::internal {

Answers::Answers(std::string name, absl::StatusOr<Target> target)
    : name_(std::move(name)),
      fault_(target.status()),
      resolver_(std::move(target).value_or(Target())),
      resolved_(resolver_.target().service.empty()) {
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

Parts Answers::For(const std::string& zone) {
  const auto [kept, fresh] = by_zone_.try_emplace(resolver_.HasNodeIn(zone) ? zone : "");
  if (fresh) {
    const Resources built = fault_.ok() ? ResourcesFor(name_, resolver_.ResolveFor(kept->first))
                                        : ResourcesForFault(name_, fault_);
    for (size_t type = 0; type < built.size(); ++type) {
      kept->second.at(type) = std::make_shared<const grpc::Slice>(
          ResponseWith(kResourceTypes.at(type), built.at(type)));
    }
  }
  Parts parts = kept->second;
  if (!resolved_ && fault_.ok()) parts.back() = nullptr;
  return parts;
}

}  // namespace podreg::internal

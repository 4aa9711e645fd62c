#include "registry/plugins/grpc/answers.h"

#include "client/base/guarded.h"
#include "client/base/strings.h"
#include "podreg/client/log.h"

namespace podreg::internal {

Answers::Answers(const std::string& name)
    : name_(name),
      parsed_(NamesAFault(name) ? Target() : ParseTarget(name)),
      resolver_(parsed_.value_or(Target())),
      resolved_(service().empty()) {
  if (parsed_.ok()) return;
  Log(LogLevel::kWarning, Cat("an xDS client's target: ", parsed_.status().message()));
}

void Answers::Refresh(Registry& registry) {
  if (service().empty()) return;
  const absl::StatusOr<bool> changed = Guarded("the registry", [&] {
    absl::StatusOr<bool> outcome = resolver_.Refresh(registry);
    if (!outcome.ok()) Log(LogLevel::kWarning, ToStd(outcome.status().message()));
    return outcome;
  });
  if (!changed.ok()) return;
  if (*changed) by_zone_.clear();
  resolved_ = true;
}

Parts Answers::For(const std::string& zone) {
  const auto [kept, fresh] = by_zone_.try_emplace(resolver_.HasNodeIn(zone) ? zone : "");
  if (fresh) {
    const Resources built = parsed_.ok() ? ResourcesFor(name_, resolver_.ResolveFor(kept->first))
                                         : ResourcesForMalformed(name_, parsed_.status());
    for (size_t type = 0; type < built.size(); ++type) {
      kept->second.at(type) = std::make_shared<const grpc::Slice>(
          ResponseWith(kResourceTypes.at(type), built.at(type)));
    }
  }
  Parts parts = kept->second;
  if (!resolved_) parts.back() = nullptr;
  return parts;
}

}  // namespace podreg::internal

#include "registry/programs/rollout/steering.h"

#include "absl/strings/strip.h"
#include "client/base/status.h"
#include "registry/policy/objections.h"

namespace podreg::rollout {

Place Place::In(const Policy& policy, const std::string& version) {
  const auto pair = policy.split.find(version);
  return {.share = pair == policy.split.end() ? std::nullopt : pair->second,
          .is_aborted = policy.aborted.contains(version),
          .is_promoted = policy.promoted == version};
}

// GetPolicy would give podregd's, which may be behind.
absl::StatusOr<PolicyOutcome> ReadStored(Registry& registry, const std::string& service,
                                         const CallOptions& call) {
  return registry.ChangePolicy(service, SetPolicyKeys(),
                               {.dry_run = true, .force = true, .call = call});
}

absl::Status Steering::SetShare(double percent) {
  return Change(SplitCalls{{{version_, percent}}}, {percent, place_.is_aborted && percent == 0},
                false)
      .status();
}

absl::Status Steering::Promote() {
  return Change(PromoteVersion{version_}, {.is_promoted = true}, false).status();
}

absl::StatusOr<PolicyOutcome> Steering::Abort(bool force) {
  return Change(AbortVersion{version_}, {place_.share, true, place_.is_promoted}, force);
}

void Steering::Verify(const CallOptions& call) {
  if (const absl::StatusOr<PolicyOutcome> stored = ReadStored(registry_, service_, call);
      stored.ok())
    Accept(stored->policy).IgnoreError();
}

absl::StatusOr<PolicyOutcome> Steering::Change(const PolicyChange& change, const Place& intended,
                                               bool force) {
  absl::StatusOr<PolicyOutcome> outcome = registry_.ChangePolicy(
      service_, change, {.force = force, .only_if = std::bind_front(&Steering::Accept, this)});
  if (outcome.ok()) {
    place_ = Place::In(outcome->policy, version_);
    others_ = SharesOfOthers(outcome->policy);
    in_doubt_.reset();
  } else if (internal::IsTransient(outcome.status())) {
    in_doubt_ = intended;
  } else if (absl::IsInvalidArgument(outcome.status())) {
    // A rollout has no such flag.
    return internal::Invalid(absl::StripSuffix(outcome.status().message(), internal::kForceHint));
  }
  return outcome;
}

double Steering::SharesOfOthers(const Policy& policy) const {
  double sum = 0;
  for (const auto& [version, share] : policy.split)
    sum += version == version_ ? 0 : share.value_or(0);
  return sum;
}

absl::Status Steering::Accept(const Policy& stored) {
  const Place found = Place::In(stored, version_);
  if (found == in_doubt_) place_ = found;
  const double others = SharesOfOthers(stored);
  // As "1=100" does, which is how some would roll back.
  const bool is_squeezed =
      std::exchange(others_, others) < others && found.share.value_or(0) + others > 100;
  if (is_squeezed) interference_ = "given its part to other versions";
  if (found != place_) {
    interference_ = found.share ? internal::Cat("set its share to ", *found.share, "%")
                                : "taken its share away";
    if (found.is_promoted) interference_ = kPromotedIt;
    if (found.is_aborted && !place_.is_aborted) interference_ = "aborted it";
  }
  return interference_.empty() ? absl::OkStatus() : absl::FailedPreconditionError(interference_);
}

}  // namespace podreg::rollout

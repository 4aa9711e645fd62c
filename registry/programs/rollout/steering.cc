#include "registry/programs/rollout/steering.h"

#include "client/base/status.h"

namespace podreg::rollout {

Place Place::In(const Policy& policy, const std::string& version) {
  const auto pair = policy.split.find(version);
  return {.share = pair == policy.split.end() ? std::nullopt : pair->second,
          .is_aborted = policy.aborted.contains(version),
          .is_promoted = policy.promoted == version};
}

// GetPolicy would give podregd's, which may be behind.
absl::StatusOr<Policy> ReadStored(Registry& registry, const std::string& service,
                                  const CallOptions& call) {
  PODREG_ASSIGN_OR_RETURN(PolicyOutcome outcome,
                          registry.ChangePolicy(service, SetPolicyKeys(),
                                                {.dry_run = true, .force = true, .call = call}));
  return std::move(outcome.policy);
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
  if (const absl::StatusOr<Policy> stored = ReadStored(registry_, service_, call); stored.ok())
    Accept(*stored).IgnoreError();
}

absl::StatusOr<PolicyOutcome> Steering::Change(const PolicyChange& change, const Place& intended,
                                               bool force) {
  absl::StatusOr<PolicyOutcome> outcome = registry_.ChangePolicy(
      service_, change, {.force = force, .only_if = std::bind_front(&Steering::Accept, this)});
  if (outcome.ok()) {
    place_ = Place::In(outcome->policy, version_);
    in_doubt_.reset();
  } else if (internal::IsTransient(outcome.status())) {
    in_doubt_ = intended;
  }
  return outcome;
}

absl::Status Steering::Accept(const Policy& stored) {
  const Place found = Place::In(stored, version_);
  if (found == in_doubt_) place_ = found;
  if (found != place_ && !moved_to_) moved_to_ = found;
  return moved_to_ ? absl::FailedPreconditionError("someone else has moved the version")
                   : absl::OkStatus();
}

}  // namespace podreg::rollout

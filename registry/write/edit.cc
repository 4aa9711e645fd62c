#include "registry/write/edit.h"

#include "client/base/sleep.h"
#include "client/base/status.h"
#include "watcher/cache/backoff.h"

namespace podreg::internal {

absl::Status EditOwnPod(PodAccess& pods, const NextPatch& next_patch, const CallOptions& call) {
  // A new entry needs two, and a few more if others write in between.
  constexpr int kMaxPatches = 10;
  Backoff backoff({.min_retry_delay = Duration(4), .max_retry_delay = Duration(200)});
  PODREG_ASSIGN_OR_RETURN(ObjectPtr pod, pods.ReadOwnPod(call));
  for (int applied = 0; applied < kMaxPatches;) {
    PODREG_ASSIGN_OR_RETURN(const PodPatch patch, next_patch(*pod));
    if (patch.empty()) return absl::OkStatus();
    const absl::StatusOr<ObjectPtr> patched = pods.PatchOwnPod(*pod, patch, call);
    if (patched.ok()) {
      pod = *patched;
      ++applied;
      continue;
    }
    // A successor under the pod's name gives 422 or 404, not 409. Reading it again tells.
    const absl::Status& error = patched.status();
    const bool conflict = absl::IsAborted(error);
    if (!conflict && !absl::IsFailedPrecondition(error)) return error;
    if (std::chrono::steady_clock::now() >= call.deadline) return error;
    Sleep(*RealClock(), backoff.Next(error), call.stop);
    PODREG_ASSIGN_OR_RETURN(ObjectPtr fresh, pods.ReadOwnPod(call));
    if (!conflict && fresh->SameState(*pod)) return error;
    pod = std::move(fresh);
  }
  return absl::FailedPreconditionError(
      "the pod does not keep what is written to it; does an admission webhook change it?");
}

}  // namespace podreg::internal

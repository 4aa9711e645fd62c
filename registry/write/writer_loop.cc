// The writer's thread: read the pod, draft every open wish, patch, until nothing is left.
#include <algorithm>

#include "client/base/deferred_log.h"
#include "client/base/guarded.h"
#include "client/base/status.h"
#include "client/base/worker.h"
#include "registry/write/writer.h"
#include "watcher/cache/backoff.h"

namespace podreg::internal {
namespace {

// The API server abandons a request after a minute.
constexpr Duration kLongestRequest = std::chrono::seconds(90);
// A kubelet reports a container within a few seconds.
constexpr Duration kLongestStatusDelay = std::chrono::seconds(10);

// Whether the server has looked at a request, and turned it down.
bool IsRefusal(const absl::Status& status) {
  return absl::IsPermissionDenied(status) || absl::IsFailedPrecondition(status);
}

}  // namespace

void Writer::Run(const std::stop_token& stop) {
  std::optional<Store::Attachment> watch;
  Backoff backoff(options_.connection);
  Deadline retry_at = kNoDeadline;
  while (!stop.stop_requested()) {
    std::stop_source attempt;
    const std::stop_callback forward(stop, [&] { attempt.request_stop(); });
    const std::vector<WishPtr> batch = WaitForWork(retry_at, attempt, stop);
    absl::Status outcome = WatchOwnPod(watch);
    if (!outcome.ok()) {
      Settle(batch, outcome);
    } else if (!batch.empty()) {
      outcome = Attempt(batch, attempt.get_token());
    }
    const MutexLock lock(mutex_);
    if (std::exchange(hurried_, false)) backoff.Reset();
    if (wishes_.Unfulfilled().empty()) {
      backoff.Reset();
      retry_at = kNoDeadline;
    } else if (!batch.empty()) {
      retry_at = After(backoff.Next(outcome), clock().Now());
    }
  }
}

// Gives the wishes to attempt. It gives none when it is stopped, or the last one has been dropped.
std::vector<WishPtr> Writer::WaitForWork(Deadline retry_at, const std::stop_source& attempt,
                                         const std::stop_token& stop) {
  MutexLock lock(mutex_);
  while (!stop.stop_requested()) {
    // An event may be older than the last write, so it only decides whether to read the pod anew.
    if (const std::optional<ObjectPtr> pod = std::exchange(seen_, std::nullopt)) {
      due_ = wishes_.Recheck(pod->get()) || waits_for_status_ || due_;
    }
    const Deadline now = clock().Now();
    if (now >= doubt_until_ && !wishes_.empty()) {
      wishes_.ForgetWithdrawals();
      if (wishes_.empty()) break;
    }
    if (std::exchange(due_, false) || now >= retry_at) {
      waits_for_status_ = false;
      attempt_ = attempt;
      return wishes_.Unfulfilled();
    }
    changed_.Wait(lock, std::min(retry_at, now < doubt_until_ ? doubt_until_ : kNoDeadline),
                  clock());
  }
  return {};
}

// Only a wish that stands needs to know what else happens to the pod.
absl::Status Writer::WatchOwnPod(std::optional<Store::Attachment>& watch) {
  MutexLock lock(mutex_);
  const bool needed = wishes_.AnyStands();
  lock.Unlock();
  if (!needed) watch.reset();
  if (!needed || watch) return absl::OkStatus();
  PODREG_ASSIGN_OR_RETURN(std::shared_ptr<Store> store, pods_->AcquireOwnPodStore());
  const auto noted = std::make_shared<bool>(false);
  const auto note = [this, noted](const ObjectPtr& pod) {
    const MutexLock noting(mutex_);
    *noted = true;
    seen_ = pod;
    changed_.NotifyAll();
  };
  const auto on_changes = [note, own = pods_->OwnPodName()](std::span<const ObjectChange> changes,
                                                            ChangeCause /*cause*/) {
    for (const ObjectChange& change : changes) {
      if (Cat(change.object()->namespace_name(), "/", change.object()->name()) == own)
        note(change.after);
    }
  };
  // A pod that goes between a write and the watch's first list shows in no change.
  const auto on_health = [note, noted](const HealthReport& health) {
    if (health.state != HealthReport::State::kStarting && !*noted) note(nullptr);
  };
  watch.emplace(std::move(store),
                Store::Listener{.on_changes = on_changes, .on_health = on_health});
  return absl::OkStatus();
}

absl::Status Writer::Attempt(std::vector<WishPtr> batch, const std::stop_token& stop) {
  absl::Status outcome = Guarded("the writer's client", [&] {
    return Converge(batch, {.deadline = After(options_.timeout), .stop = stop});
  });
  if (stop.stop_requested()) return outcome;
  if (batch.size() > 1 && IsRefusal(outcome)) {
    // An entry that an admission policy refuses must not hold up the others.
    for (const WishPtr& wish : batch) Attempt({wish}, stop).IgnoreError();
  } else {
    Settle(batch, outcome);
  }
  return outcome;
}

// Leaves in `batch` the wishes that the result speaks of.
absl::Status Writer::Converge(std::vector<WishPtr>& batch, const CallOptions& call) {
  // Two are enough, unless others write in between.
  constexpr int kMaxPatches = 10;
  constexpr int kMaxUnexplained = 3;
  Backoff backoff({.min_retry_delay = Duration(4), .max_retry_delay = Duration(200)});
  int unexplained = 0;
  PODREG_ASSIGN_OR_RETURN(ObjectPtr pod, pods_->ReadOwnPod(call));
  for (int applied = 0; applied < kMaxPatches;) {
    const PodPatch patch = NextPatch(batch, *pod);
    if (patch.empty()) return absl::OkStatus();
    const absl::StatusOr<ObjectPtr> patched = Send(*pod, patch, call);
    if (patched.ok()) {
      pod = *patched;
      ++applied;
      continue;
    }
    // A failed test, a successor under the pod's name and a policy all give 422. Reading tells.
    const absl::Status& error = patched.status();
    if (!absl::IsAborted(error) && !absl::IsFailedPrecondition(error)) return error;
    if (std::chrono::steady_clock::now() >= call.deadline)
      return absl::AbortedError(error.message());
    Sleep(*RealClock(), backoff.Next(error), call.stop);
    PODREG_ASSIGN_OR_RETURN(ObjectPtr fresh, pods_->ReadOwnPod(call));
    // A value may have changed and changed back, so one refusal of a changed pod proves nothing.
    if (!absl::IsAborted(error) && patch.StillApplies(*pod, *fresh) &&
        (fresh->SameState(*pod) || ++unexplained == kMaxUnexplained)) {
      return error;
    }
    pod = std::move(fresh);
  }
  return absl::FailedPreconditionError(
      "the pod does not keep what is written to it; does an admission webhook change it?");
}

PodPatch Writer::NextPatch(std::vector<WishPtr>& batch, const Object& pod) {
  const bool behind = StatusIsBehind(pod);
  const DeferredLog log;
  const MutexLock lock(mutex_);
  changed_.NotifyAll();
  if (behind) {
    const auto held = std::ranges::stable_partition(
        batch, [](const WishPtr& wish) { return wish->kind != Wish::Kind::kAnnounce; });
    for (const WishPtr& wish : held) {
      waits_for_status_ = true;
      // A call that still waits gets the outcome of the write itself, which may be a refusal.
      if (!wish->accepted) continue;
      wishes_.Settle(wish, Unreported());
    }
    batch.erase(held.begin(), held.end());
  }
  return wishes_.NextPatch(batch, pod);
}

// A restarted process often runs before the kubelet reports the restart. A stamp from then would be
// fenced off a moment later, and readers would see the node come, go and come again.
bool Writer::StatusIsBehind(const Object& pod) const {
  const auto created = pods_->OwnContainerCreation();
  return pod.pod_phase() == "Running" && pod.pod_containers() != 0 &&
         std::chrono::system_clock::from_time_t(pod.pod_last_start()) < created &&
         std::chrono::system_clock::now() < created + kLongestStatusDelay;
}

absl::StatusOr<ObjectPtr> Writer::Send(const Object& pod, const PodPatch& patch,
                                       const CallOptions& call) {
  absl::StatusOr<ObjectPtr> patched = pods_->PatchOwnPod(pod, patch, call);
  if (!patched.ok() && !IsRefusal(patched.status()) && !absl::IsAborted(patched.status())) {
    const MutexLock lock(mutex_);
    doubt_until_ = After(kLongestRequest, clock().Now());
  }
  return patched;
}

void Writer::Settle(const std::vector<WishPtr>& batch, const absl::Status& outcome) {
  const DeferredLog log;
  const MutexLock lock(mutex_);
  if (outcome.ok()) impatient_until_ = {};
  for (const WishPtr& wish : batch) wishes_.Settle(wish, outcome);
  changed_.NotifyAll();
}

}  // namespace podreg::internal

#include "registry/write/announcer.h"

#include <algorithm>

#include "absl/random/random.h"
#include "client/base/deferred_log.h"
#include "client/base/sleep.h"
#include "client/base/status.h"
#include "registry/format/entry.h"
#include "registry/write/edit.h"
#include "registry/write/patches.h"
#include "watcher/cache/backoff.h"

namespace podreg::internal {
namespace {

using State = AnnouncementReport::State;

bool IsFinal(State state) { return state != State::kPending && state != State::kRegistered; }

std::string RandomOwner() {
  return Cat(absl::Hex(absl::Uniform<uint64_t>(absl::BitGen()), absl::kZeroPad16));
}

// Cancelled is how PatchFor says that the entry was taken over.
State StateAfter(const absl::Status& outcome) {
  if (outcome.ok()) return State::kRegistered;
  if (absl::IsCancelled(outcome)) return State::kReplaced;
  const bool hopeless = absl::IsNotFound(outcome) || absl::IsInvalidArgument(outcome) ||
                        absl::IsAlreadyExists(outcome);
  return hopeless ? State::kFailed : State::kPending;
}

}  // namespace

Announcer::Announcer(std::shared_ptr<PodAccess> pods, RegistryOptions options, Service service)
    : pods_(std::move(pods)),
      options_(std::move(options)),
      service_(std::move(service)),
      owner_(RandomOwner()) {}

absl::Status Announcer::Start() {
  PODREG_ASSIGN_OR_RETURN(std::shared_ptr<Store> store, pods_->AcquireOwnPodStore());
  const auto note = [this, own = pods_->OwnPodName()](std::span<const ObjectChange> changes,
                                                      ChangeCause /*cause*/) {
    for (const ObjectChange& change : changes) {
      if (Cat(change.object()->namespace_name(), "/", change.object()->name()) != own) continue;
      const MutexLock lock(mutex_);
      seen_ = change.after;
      changed_.NotifyAll();
    }
  };
  // The thread owns the watch, so that the watch ends when the announcement does.
  auto watch = std::make_shared<Store::Attachment>(std::move(store), StoreListener{note});
  PODREG_RETURN_IF_ERROR(
      worker_.Start([this, watch = std::move(watch)](const std::stop_token& stop) { Run(stop); }));

  MutexLock lock(mutex_);
  const Deadline deadline = After(options_.announce_timeout);
  while (report_.state == State::kPending && report_.error.ok() && changed_.Wait(lock, deadline)) {
  }
  if (report_.state == State::kPending && report_.error.ok()) {
    report_.error = absl::DeadlineExceededError("the API server has not answered yet");
  }
  const bool accepted = report_.state == State::kReplaced || IsTransient(report_.error);
  return accepted ? absl::OkStatus() : Unshared(report_.error);
}

void Announcer::Run(const std::stop_token& stop) {
  Backoff backoff(options_.connection);
  const NextPatch next_patch = [this](const Object& pod) {
    absl::StatusOr<PodPatch> patch = PatchFor(pod);
    if (patch.ok() && !patch->empty()) may_have_written_ = true;
    return patch;
  };
  Deadline retry_at = kNoDeadline;
  do {
    const absl::Status outcome =
        EditOwnPod(*pods_, next_patch, {.deadline = After(options_.timeout), .stop = stop});
    Report(outcome);
    if (outcome.ok()) backoff.Reset();
    retry_at =
        outcome.ok() ? kNoDeadline : After(backoff.Next(outcome), options_.connection.clock->Now());
  } while (WaitForWork(retry_at));
}

bool Announcer::WaitForWork(Deadline retry_at) {
  const Clock& clock = *options_.connection.clock;
  MutexLock lock(mutex_);
  while (!IsFinal(report_.state)) {
    writing_ = clock.Now() >= retry_at;
    // An event may be older than our last write, so it only decides whether to read the pod anew.
    if (retry_at == kNoDeadline && seen_) {
      const ObjectPtr pod = *seen_;
      seen_.reset();
      const absl::StatusOr<PodPatch> patch = pod ? PatchFor(*pod) : absl::NotFoundError("");
      writing_ = !patch.ok() || !patch->empty();
    }
    if (writing_) return true;
    changed_.Wait(lock, retry_at, clock);
  }
  return false;
}

void Announcer::Report(const absl::Status& outcome) {
  const DeferredLog log;
  const MutexLock lock(mutex_);
  writing_ = false;
  changed_.NotifyAll();
  if (IsFinal(report_.state)) return;
  const bool first = report_.state == State::kPending && report_.error.ok();
  report_ = {.state = StateAfter(outcome),
             .error = Unshared(Annotate(outcome, Cat("cannot announce ", Quote(service_.name),
                                                     " on pod ", pods_->OwnPodName())))};
  if (outcome.ok()) {
    takes_over_ = false;
  } else if (!first || IsTransient(outcome)) {
    // Any other first failure is what Announce returns.
    Log(LogLevel::kWarning,
        Cat(report_.error.message(), report_.state == State::kPending ? "; retrying" : ""));
  }
}

absl::StatusOr<PodPatch> Announcer::PatchFor(const Object& pod) const {
  if (!takes_over_ && IsTakenOver(pod)) {
    return absl::CancelledError(
        "another writer has replaced the entry, as a pod holds one for each name");
  }
  return PatchToRegister(pod, options_.dialects, {&service_, 1}, owner_);
}

bool Announcer::IsTakenOver(const Object& pod) const {
  return std::ranges::any_of(options_.dialects, [&](Dialect dialect) {
    const std::optional<Record> stored = StoredRecord(pod, dialect, service_.name);
    return stored && (!stored->stamp || stored->stamp->owner != owner_);
  });
}

AnnouncementReport Announcer::report() const {
  const MutexLock lock(mutex_);
  return {.state = report_.state, .error = Unshared(report_.error)};
}

absl::Status Announcer::WaitUntilRegistered(Deadline deadline) const {
  MutexLock lock(mutex_);
  while (report_.state == State::kPending && changed_.Wait(lock, deadline)) {
  }
  if (report_.state != State::kPending) return Unshared(report_.error);
  return absl::DeadlineExceededError(Cat("still pending: ", report_.error.message()));
}

void Announcer::Halt(Deadline deadline) {
  {
    MutexLock lock(mutex_);
    if (!IsFinal(report_.state)) {
      report_ = {.state = State::kWithdrawn,
                 .error = absl::CancelledError("the announcement was withdrawn")};
    }
    changed_.NotifyAll();
    // A patch that is abandoned in flight could land after the removal that follows.
    while (writing_ && may_have_written_ && changed_.Wait(lock, deadline)) {
    }
  }
  worker_.Stop();
}

absl::Status Announcer::Withdraw() {
  const MutexLock lock(withdraw_mutex_);
  if (std::exchange(withdrawn_, true)) return absl::OkStatus();
  const Deadline deadline = After(options_.announce_timeout);
  Halt(After(options_.announce_timeout / 2));
  if (!may_have_written_) return absl::OkStatus();
  return Annotate(RemoveEntry(deadline),
                  Cat("cannot withdraw ", Quote(service_.name), " from pod ", pods_->OwnPodName()));
}

absl::Status Announcer::RemoveEntry(Deadline deadline) {
  const NextPatch next_patch = [this](const Object& pod) {
    return PatchToDeregister(pod, options_.dialects, {.name = service_.name}, owner_);
  };
  Backoff backoff(options_.connection);
  while (true) {
    absl::Status outcome = EditOwnPod(*pods_, next_patch, {.deadline = deadline});
    // The entry died with the pod.
    if (absl::IsNotFound(outcome)) return absl::OkStatus();
    const Duration delay = backoff.Next(outcome);
    if (!IsTransient(outcome) || After(delay) >= deadline) return outcome;
    Sleep(*RealClock(), delay, {});
  }
}

}  // namespace podreg::internal

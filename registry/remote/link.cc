#include "registry/remote/link.h"

#include "client/base/deferred_log.h"
#include "client/base/guarded.h"
#include "client/base/status.h"
#include "watcher/cache/backoff.h"

namespace podreg::internal {
namespace {

using std::chrono::steady_clock;

// A stream that breaks sooner does not count as a recovery, so the delays go on growing.
constexpr Duration kSteadyStream = std::chrono::seconds(5);

}  // namespace

absl::Status Link::Start() {
  return reader_.Start([this](const std::stop_token& stop) { Run(stop); });
}

void Link::Add(Mirror::Follower& follower) {
  const MutexLock lock(mutex_);
  mirror_.Add(follower);
  names_changed_ = true;
  ReplaceIfNamesChanged();
  changed_.NotifyAll();
}

void Link::Remove(const Mirror::Follower& follower) {
  const MutexLock lock(mutex_);
  mirror_.Remove(follower);
  names_changed_ = true;
  if (mirror_.has_followers()) ReplaceIfNamesChanged();
}

// A replay is read to its end first, or a burst of new names would let none of them sync.
void Link::ReplaceIfNamesChanged() {
  if (!mirror_.replayed() || !std::exchange(names_changed_, false)) return;
  if (mirror_.Wanted() != mirror_.keys()) stream_.request_stop();
}

absl::Status Link::WaitForSync(const Mirror::Follower& follower, const CallOptions& call) {
  const auto wake = WakeOnStop(call.stop, mutex_, changed_);
  MutexLock lock(mutex_);
  while (!follower.shown && follower.health.last_error.ok() && !call.stop.stop_requested() &&
         changed_.Wait(lock, call.deadline)) {
  }
  if (follower.shown) return absl::OkStatus();
  if (call.stop.stop_requested()) return absl::CancelledError("cancelled");
  if (!follower.health.last_error.ok()) return Unshared(follower.health.last_error);
  return daemon_.Blame(absl::DeadlineExceededError("timed out waiting for its replay"));
}

HealthReport Link::health(const Mirror::Follower& follower) {
  const MutexLock lock(mutex_);
  const HealthReport& health = follower.health;
  return {.state = health.state, .since = health.since, .last_error = Unshared(health.last_error)};
}

void Link::Run(const std::stop_token& stop) {
  const auto wake = WakeOnStop(stop, mutex_, changed_);
  const Clock& clock = *daemon_.options().clock;
  Backoff backoff(daemon_.options());
  while (!stop.stop_requested()) {
    const Deadline steady_at = After(kSteadyStream);
    const absl::Status failure = ReadStream(stop);
    if (failure.ok() || steady_clock::now() > steady_at) backoff.Reset();
    if (failure.ok()) continue;
    const Deadline retry_at = After(backoff.Next(failure), clock.Now());
    MutexLock lock(mutex_);
    // A new name does not wait out the delay, unless the server asked for it.
    while (!stop.stop_requested() && (!names_changed_ || RetryAfter(failure)) &&
           changed_.Wait(lock, retry_at, clock)) {
    }
  }
}

absl::Status Link::ReadStream(const std::stop_token& stop) {
  std::stop_source stream;
  const std::stop_callback end_with_link(stop, [&stream] { stream.request_stop(); });
  MutexLock lock(mutex_);
  while (!mirror_.has_followers() && !stop.stop_requested()) changed_.Wait(lock);
  const KeyNames keys = mirror_.Wanted();
  mirror_.Begin(keys);
  stream_ = stream;
  names_changed_ = false;
  leave_at_ = kNoDeadline;
  changed_.NotifyAll();
  lock.Unlock();

  absl::Status failure = Guarded("the stream from podregd", [&] {
    return daemon_.Stream(
        keys, [this](std::string_view bytes) { return Receive(bytes); }, stream.get_token());
  });

  const DeferredLog log;
  const MutexLock relock(mutex_);
  if (absl::IsCancelled(failure)) failure = absl::OkStatus();
  failure = daemon_.Blame(failure);
  mirror_.End(failure);
  changed_.NotifyAll();
  if (!failure.ok() && !std::exchange(failing_, true)) {
    Log(LogLevel::kWarning, Cat(failure.message(), "; trying again"));
  }
  return failure;
}

absl::Status Link::Receive(std::string_view bytes) {
  const DeferredLog log;
  const MutexLock lock(mutex_);
  const bool had_replayed = mirror_.replayed();
  PODREG_RETURN_IF_ERROR(mirror_.Feed(bytes));
  const Deadline now = steady_clock::now();
  if (mirror_.replayed() && !had_replayed) {
    if (std::exchange(failing_, false)) Log(LogLevel::kInfo, "reading from podregd again");
    changed_.NotifyAll();
  }
  ReplaceIfNamesChanged();
  if (!mirror_.source_is_stale()) {
    leave_at_ = kNoDeadline;
  } else if (leave_at_ == kNoDeadline) {
    leave_at_ = now + daemon_.silence_limit();
  } else if (now >= leave_at_) {
    stream_.request_stop();
  }
  return absl::OkStatus();
}

}  // namespace podreg::internal

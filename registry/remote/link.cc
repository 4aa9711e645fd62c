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
  PODREG_RETURN_IF_ERROR(key_requests_.Start([this](const auto& stop) { AskForKeys(stop); }));
  return streams_.Start([this](const auto& stop) { ReadStreams(stop); });
}

std::shared_ptr<void> Link::Follow(const std::string& service, Index& index) {
  const auto leave = [link = shared_from_this()](const Mirror::Follower* gone) {
    const std::unique_ptr<const Mirror::Follower> owned(gone);
    const MutexLock lock(link->mutex_);
    link->mirror_.Remove(*gone);
    link->changed_.NotifyAll();
  };
  const std::shared_ptr<Mirror::Follower> follower(
      new Mirror::Follower{service, index, daemon_.scope().namespaces.empty()}, leave);
  const MutexLock lock(mutex_);
  mirror_.Add(*follower);
  has_new_name_ = true;
  changed_.NotifyAll();
  return follower;
}

void Link::AwaitRetry(const absl::Status& failure, Duration delay, MutexLock& lock,
                      const std::stop_token& stop) {
  const Clock& clock = *daemon_.options().clock;
  const Deadline retry_at = After(delay, clock.Now());
  while (!stop.stop_requested() && (!has_new_name_ || RetryAfter(failure)) &&
         changed_.Wait(lock, retry_at, clock)) {
  }
}

void Link::ReadStreams(const std::stop_token& stop) {
  const auto wake = WakeOnStop(stop, mutex_, changed_);
  Backoff backoff(daemon_.options());
  while (!stop.stop_requested()) {
    const Deadline steady_at = After(kSteadyStream);
    const absl::Status failure = ReadStream(stop);
    if (failure.ok() || steady_clock::now() > steady_at) backoff.Reset();
    MutexLock lock(mutex_);
    if (!failure.ok()) AwaitRetry(failure, backoff.Next(failure), lock, stop);
  }
}

absl::Status Link::ReadStream(const std::stop_token& stop) {
  std::stop_source stream;
  const std::stop_callback end_with_link(stop, [&stream] { stream.request_stop(); });
  MutexLock lock(mutex_);
  while (!mirror_.has_followers() && !stop.stop_requested()) changed_.Wait(lock);
  const KeyNames keys = mirror_.Begin();
  stream_ = stream;
  has_new_name_ = false;
  leave_at_ = kNoDeadline;
  lock.Unlock();

  absl::Status failure = Guarded("the stream from podregd", [&] {
    return daemon_.Stream(
        keys, [this](std::string_view bytes) { return Receive(bytes); }, stream.get_token());
  });
  failure = absl::IsCancelled(failure) ? absl::OkStatus() : daemon_.Blame(failure);
  stream.request_stop();

  const DeferredLog log;
  const MutexLock relock(mutex_);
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
  const bool was_catching_up = !mirror_.replayed() || mirror_.awaits_keys();
  PODREG_RETURN_IF_ERROR(mirror_.Feed(bytes));
  if (was_catching_up && mirror_.replayed() && !mirror_.awaits_keys()) {
    if (std::exchange(failing_, false)) Log(LogLevel::kInfo, "reading from podregd again");
    changed_.NotifyAll();
  }
  if (!mirror_.source_is_stale()) {
    leave_at_ = kNoDeadline;
  } else if (leave_at_ == kNoDeadline) {
    leave_at_ = After(daemon_.silence_limit());
  } else if (steady_clock::now() >= leave_at_) {
    stream_.request_stop();
  }
  return absl::OkStatus();
}

// The stream's own thread is busy reading it, and the names that it has must stay synced meanwhile.
void Link::AskForKeys(const std::stop_token& stop) {
  const auto wake = WakeOnStop(stop, mutex_, changed_);
  Backoff backoff(daemon_.options());
  uint64_t taken = 0;
  MutexLock lock(mutex_);
  while (!stop.stop_requested()) {
    const KeyRequest* next = mirror_.KeysToAskFor();
    if (next == nullptr || next->serial == taken || stream_.stop_requested()) {
      changed_.Wait(lock);
      continue;
    }
    const KeyRequest request = *next;
    std::stop_source stream = stream_;
    has_new_name_ = false;
    lock.Unlock();
    absl::Status outcome;
    for (int tries = 0; tries < kMaxKeyRequests; ++tries) {
      outcome = daemon_.ChangeKeys(request, stream.get_token());
      if (!absl::IsFailedPrecondition(outcome)) break;
    }
    lock.Lock();
    if (outcome.ok()) {
      taken = request.serial;
      backoff.Reset();
    } else if (stream.stop_requested() || !IsTransient(outcome)) {
      stream.request_stop();
    } else {
      mirror_.FailKeyRequest(daemon_.Blame(outcome));
      AwaitRetry(outcome, backoff.Next(outcome), lock, stream.get_token());
    }
  }
}

}  // namespace podreg::internal

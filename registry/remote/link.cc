#include "registry/remote/link.h"

#include "client/base/deferred_log.h"
#include "client/base/guarded.h"
#include "client/base/moving.h"
#include "client/base/status.h"
#include "watcher/cache/backoff.h"

namespace podreg::internal {
namespace {

using std::chrono::steady_clock;

// A stream that breaks sooner does not count as a recovery, so the delays go on growing.
constexpr Duration kSteadyStream = std::chrono::seconds(5);

// podregd turns a request down at next to no cost, so the delays need not grow far.
Backoff BackoffFor(ClientOptions options) {
  options.max_retry_delay = std::min(options.max_retry_delay,
                                     std::max(options.min_retry_delay, kLongestDelayIfUnreached));
  return Backoff(options);
}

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
  Backoff backoff = BackoffFor(daemon_.options());
  int quick_tries = kQuickTries;
  while (!stop.stop_requested()) {
    const Deadline steady_at = After(kSteadyStream);
    absl::Status failure = ReadStream(stop);
    if (failure.ok() || steady_clock::now() > steady_at) {
      backoff.Reset();
      quick_tries = kQuickTries;
    }
    if (absl::IsUnavailable(failure) && quick_tries > 0) {
      --quick_tries;
      failure = absl::OkStatus();
    }
    EndStream(failure);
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
  const std::string position = mirror_.position();
  stream_ = stream;
  has_new_name_ = false;
  leave_at_ = kNoDeadline;
  lock.Unlock();

  const absl::Status failure = Guarded("the stream from podregd", [&] {
    return daemon_.Stream(
        keys, position, [this](std::string_view bytes) { return Receive(bytes); },
        stream.get_token());
  });
  stream.request_stop();
  return absl::IsCancelled(failure) ? absl::OkStatus() : daemon_.Blame(failure);
}

void Link::EndStream(const absl::Status& failure) {
  const DeferredLog log;
  const MutexLock lock(mutex_);
  mirror_.End(failure);
  changed_.NotifyAll();
  if (!failure.ok() && !std::exchange(failing_, true)) {
    Log(LogLevel::kWarning, Cat(failure.message(), "; trying again"));
  }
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
    if (mirror_.replayed()) moves_ = 0;
  } else if (leave_at_ == kNoDeadline) {
    leave_at_ = After(PatienceWithReplica(moves_++));
  } else if (steady_clock::now() >= leave_at_) {
    stream_.request_stop();
  }
  return absl::OkStatus();
}

// The stream's own thread is busy reading it, and the names that it has must stay synced meanwhile.
void Link::AskForKeys(const std::stop_token& stop) {
  const auto wake = WakeOnStop(stop, mutex_, changed_);
  Backoff backoff = BackoffFor(daemon_.options());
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
    for (int tries = 0, failures = 0; tries < kMaxKeyRequests; ++tries) {
      outcome = daemon_.ChangeKeys(request, stream.get_token());
      if (absl::IsUnavailable(outcome) && failures++ < kQuickTries) continue;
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

#include "registry/write/writer.h"

#include "client/base/deferred_log.h"
#include "client/base/status.h"
#include "registry/write/check.h"

namespace podreg::internal {
namespace {

using State = AnnouncementReport::State;

absl::Status NoAnswer() { return absl::DeadlineExceededError("the API server has not answered"); }

}  // namespace

Writer::Writer(std::shared_ptr<PodAccess> pods, RegistryOptions options)
    : pods_(std::move(pods)),
      options_(std::move(options)),
      wishes_(options_.dialects, pods_->OwnPodName()) {}

Writer::~Writer() {
  MutexLock lock(mutex_);
  EndLoop(lock);
}

absl::Status Writer::Register(std::span<const Service> services) {
  const absl::Status valid = CheckServices(services, options_.dialects);
  const DeferredLog log;
  MutexLock lock(mutex_);
  const WishPtr wish = wishes_.Register({services.begin(), services.end()});
  if (!valid.ok()) wishes_.Settle(wish, valid);
  return Await(wish, options_.timeout, lock);
}

absl::Status Writer::Deregister(const Service& service) {
  const DeferredLog log;
  MutexLock lock(mutex_);
  const WishPtr wish = wishes_.Deregister(service);
  if (service.name.empty()) wishes_.Settle(wish, Invalid("the name is empty"));
  return Await(wish, options_.timeout, lock);
}

absl::Status Writer::Announce(const AnnouncedPtr& announced, const Service& service) {
  const absl::Status valid = CheckServices({&service, 1}, options_.dialects);
  const DeferredLog log;
  MutexLock lock(mutex_);
  if (service.name != announced->name) return Invalid("an update cannot change the name");
  const AnnouncementReport& report = announced->report;
  if (report.state != State::kPending && report.state != State::kRegistered) {
    return absl::FailedPreconditionError(
        Cat("the announcement has ended: ", report.error.message()));
  }
  const WishPtr wish = wishes_.Announce(announced, service);
  if (!valid.ok()) wishes_.Settle(wish, valid);
  const absl::Status outcome = Await(wish, options_.announce_timeout, lock);
  return wish->accepted ? absl::OkStatus() : outcome;
}

// Gives the outcome of the wish's first attempt. OK too if a later call has made it needless.
absl::Status Writer::Await(const WishPtr& wish, Duration timeout, MutexLock& lock) {
  const Deadline deadline = After(timeout);
  if (const absl::Status woken = wish->wanted ? WakeLoop() : absl::OkStatus(); !woken.ok()) {
    wishes_.Settle(wish, woken);
  }
  while (wish->wanted && !wish->outcome && changed_.Wait(lock, deadline)) {
  }
  if (!wish->outcome)
    wishes_.Settle(wish, waits_for_status_ && wish->announced ? Unreported() : NoAnswer());
  changed_.NotifyAll();
  absl::Status outcome = Unshared(wish->outcome.value_or(absl::OkStatus()));
  EndLoopIfIdle(lock);
  return outcome;
}

absl::Status Writer::Withdraw(const AnnouncedPtr& announced, bool at_end) {
  MutexLock lock(mutex_);
  const bool tries_again = announced->withdrawal && !at_end;
  const WishPtr wish = wishes_.Withdraw(announced);
  changed_.NotifyAll();
  if (!wish->fulfilled) {
    PODREG_RETURN_IF_ERROR(WakeLoop());
    // Announcements that end one after another in an outage share one timeout.
    const bool patient = tries_again || std::chrono::steady_clock::now() >= impatient_until_;
    hurried_ = true;
    wish->outcome.reset();
    const Deadline deadline = After(options_.announce_timeout);
    if (patient && !AwaitWithdrawal(*wish, After(options_.announce_timeout / 2), lock)) {
      // An earlier request may hang on a dead connection, where a new one would work.
      if (due_) attempt_.request_stop();
      if (!AwaitWithdrawal(*wish, deadline, lock))
        impatient_until_ = After(options_.announce_timeout);
    }
  }
  if (!wish->fulfilled) return Unshared(wish->outcome.value_or(wishes_.Failed(*wish, NoAnswer())));
  EndLoopIfIdle(lock);
  return absl::OkStatus();
}

// Returns whether it was done or refused before the deadline.
bool Writer::AwaitWithdrawal(const Wish& wish, Deadline deadline, MutexLock& lock) {
  while (!wish.fulfilled && (!wish.outcome || IsTransient(*wish.outcome))) {
    if (!changed_.Wait(lock, deadline)) return false;
  }
  return true;
}

AnnouncementReport Writer::Report(const AnnouncedPtr& announced, Deadline deadline) {
  MutexLock lock(mutex_);
  while (announced->report.state == State::kPending && changed_.Wait(lock, deadline)) {
  }
  return {.state = announced->report.state, .error = Unshared(announced->report.error)};
}

HealthReport Writer::Health() {
  const MutexLock lock(mutex_);
  return wishes_.Health();
}

absl::Status Writer::WakeLoop() {
  due_ = true;
  changed_.NotifyAll();
  if (loop_) return absl::OkStatus();
  auto loop = std::make_unique<Worker>();
  PODREG_RETURN_IF_ERROR(loop->Start([this](const std::stop_token& stop) { Run(stop); }));
  loop_ = std::move(loop);
  return absl::OkStatus();
}

// So a one-shot call that has returned leaves no request in flight, and no thread.
void Writer::EndLoopIfIdle(MutexLock& lock) {
  if (clock().Now() >= doubt_until_) wishes_.ForgetWithdrawals();
  if (wishes_.empty()) EndLoop(lock);
}

// The compiler cannot tell that `lock` holds mutex_.
void Writer::EndLoop(MutexLock& lock) ABSL_NO_THREAD_SAFETY_ANALYSIS {
  if (!loop_) return;
  std::unique_ptr<Worker> ended = std::move(loop_);
  ended->Cancel();
  changed_.NotifyAll();
  lock.Unlock();
  ended.reset();
  lock.Lock();
}

}  // namespace podreg::internal

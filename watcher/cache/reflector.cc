#include "watcher/cache/reflector.h"

#include "client/base/guarded.h"
#include "client/base/status.h"
#include "client/base/worker.h"
#include "client/scope.h"
#include "podreg/client/log.h"

namespace podreg::internal {
namespace {

constexpr Duration kBetweenLikeWarnings = std::chrono::seconds(10);
constexpr Duration kLongestDelayIfExcused = std::chrono::seconds(30);

bool IsAtLeast(const std::string& version, const std::string& ours) {
  return VersionNumber(ours) > 0 && VersionNumber(version) >= VersionNumber(ours);
}

}  // namespace

void Reflector::Run(const std::stop_token& stop) {
  while (!stop.stop_requested()) {
    const absl::Status status =
        Guarded("the watch's client or clock", [&] { return TakeStep(stop); });
    if (status.ok() || stop.stop_requested()) continue;
    if (!failing_since_) failing_since_ = std::chrono::system_clock::now();
    Duration delay = backoff_.Next(status);
    const HealthReport before = store_.health().report();
    // The first failure of all goes to whoever waits for the sync.
    const bool awaited = before.state == HealthReport::State::kStarting && before.last_error.ok();
    const Deadline now = std::chrono::steady_clock::now();
    const bool excused = right_ == Right::kOptional && absl::IsPermissionDenied(status);
    if (excused) {
      store_.position()->Excuse();
      // It may be refused for good, and each refusal is a line in the cluster's audit log.
      const auto refused_for = std::chrono::system_clock::now() - *failing_since_;
      delay = std::clamp(std::chrono::floor<Duration>(refused_for / 10), delay,
                         std::max(delay, kLongestDelayIfExcused));
    }
    if (!awaited && !excused &&
        (before.synced() || status.code() != logged_code_ || now >= log_again_at_)) {
      logged_code_ = status.code();
      log_again_at_ = After(kBetweenLikeWarnings, now);
      Log(LogLevel::kWarning, Cat(status.message(), "; retrying in ", delay.count(), " ms"));
    }
    store_.MarkFailed(status, *failing_since_);
    Sleep(*client_.options().clock, delay, stop);
  }
}

absl::Status Reflector::TakeStep(const std::stop_token& stop) {
  switch (step_) {
    case Step::kWatch: return Watch(stop);
    case Step::kVerify:
    case Step::kProbe: return Check(stop);
    case Step::kList: break;
  }
  return List(stop);
}

void Reflector::RequestRelist() {
  const MutexLock lock(mutex_);
  end_watch_.request_stop();
}

std::stop_token Reflector::EndOfWatch() {
  const MutexLock lock(mutex_);
  return end_watch_.get_token();
}

absl::Status Reflector::List(const std::stop_token& stop) {
  {
    const MutexLock lock(mutex_);
    end_watch_ = std::stop_source();
  }
  const Deadline asked_at = std::chrono::steady_clock::now();
  LastChange listed;
  const auto on_start = [&] {
    // Not 0, so that an empty list does not pass for an event.
    listed = {.newest = 1};
    store_.BeginList();
  };
  const auto on_object = [&](ObjectPtr object) {
    listed.newest = std::max(listed.newest, VersionNumber(object->resource_version()));
    ++listed.count;
    store_.AddToList(std::move(object));
  };
  const ListHandlers fill{.on_start = on_start, .on_object = on_object};
  absl::StatusOr<std::string> list = client_.ListEach(query_, fill, {.stop = stop});
  // One report is not enough to delete on: a server that is starting may not know the kind yet.
  const bool missing = absl::IsNotFound(list.status()) && KindIsGone(stop);
  if (std::exchange(kind_was_missing_, missing) && missing) store_.Replace({});
  PODREG_RETURN_IF_ERROR(list.status());
  version_ = *std::move(list);
  listed.version = VersionNumber(version_);
  count_ = listed.count;
  WatchPosition& position = *store_.position();
  position.Expect(listed);
  store_.EndList();
  position.Reach(listed.version, count_);
  position.Confirm(listed.version, asked_at);
  // A first list ends whatever kept it from arriving. After that, only an open watch does.
  if (store_.health().report().synced()) failing_since_.reset();
  history_ = {};
  step_ = Step::kWatch;
  return absl::OkStatus();
}

// A custom resource's objects go with its definition. Discovery tells that from a proxy's 404.
bool Reflector::KindIsGone(const std::stop_token& stop) {
  const Resource& resource = query_.resource;
  return !resource.group.empty() && !store_.empty() &&
         absl::IsNotFound(
             client_.Discover(Cat(resource.plural, ".", resource.group), {.stop = stop}).status());
}

absl::Status Reflector::Watch(const std::stop_token& stop) {
  const WatchOutcome outcome = RunWatch(stop);
  const NextStep next = AfterWatch(outcome, history_);
  step_ = next.step;
  history_ = next.history;
  if (next.worked) {
    failing_since_.reset();
    told_of_recovery_ = false;
  }
  if (next.resets_backoff) backoff_.Reset();
  if (!next.failed) return absl::OkStatus();
  if (!outcome.status.ok()) return outcome.status;
  return absl::UnavailableError(Cat("the watch on ", Describe(query_), " ended at once"));
}

WatchOutcome Reflector::RunWatch(const std::stop_token& stop) {
  const std::stop_callback forward(stop, [this] { RequestRelist(); });
  const std::stop_token relist = EndOfWatch();
  const std::stop_token doubt = store_.position()->UntilDoubted();
  std::stop_source end;
  const std::stop_callback for_relist(relist, [&end] { end.request_stop(); });
  const std::stop_callback for_doubt(doubt, [&end] { end.request_stop(); });
  const Clock& clock = *client_.options().clock;
  const Deadline start = clock.Now();
  const std::string from = version_;
  WatchOutcome outcome;
  const auto on_open = [&] {
    outcome.opened = true;
    if (failing_since_ && !std::exchange(told_of_recovery_, true)) {
      Log(LogLevel::kInfo, Cat("the view of ", Describe(query_), " is in sync again"));
    }
    store_.MarkSynced();
  };
  const auto on_event = [this](WatchEventType type, ObjectPtr object) {
    Apply(type, std::move(object));
  };
  outcome.status = client_.Watch(query_, from, {.on_open = on_open, .on_event = on_event},
                                 {.stop = end.get_token()});
  outcome.advanced = version_ != from;
  outcome.lasted = std::chrono::floor<Duration>(clock.Now() - start);
  outcome.relist_requested = relist.stop_requested();
  outcome.doubted = doubt.stop_requested() && absl::IsCancelled(outcome.status);
  return outcome;
}

absl::Status Reflector::Check(const std::stop_token& stop) {
  const Deadline asked_at = std::chrono::steady_clock::now();
  const absl::StatusOr<std::string> current = client_.CurrentVersion(query_, {.stop = stop});
  if (RetryAfter(current.status())) {
    step_ = Step::kVerify;
    return current.status();
  }
  // A watch from a version that the server has yet to reach stays silent and loses changes.
  const bool same_history = current.ok() && IsAtLeast(*current, version_);
  if (same_history) store_.position()->Confirm(VersionNumber(*current), asked_at);
  const bool resumes = same_history || (current.ok() && step_ == Step::kProbe);
  step_ = resumes && !EndOfWatch().stop_requested() ? Step::kWatch : Step::kList;
  return current.status();
}

void Reflector::Apply(WatchEventType type, ObjectPtr object) {
  version_ = object->resource_version();
  const uint64_t number = VersionNumber(version_);
  WatchPosition& position = *store_.position();
  if (type != WatchEventType::kBookmark) position.Expect({.version = number});
  if (type == WatchEventType::kAdded) ++count_;
  if (type == WatchEventType::kDeleted) {
    --count_;
    store_.Remove(KeyOf(object));
  } else if (type != WatchEventType::kBookmark) {
    store_.Put(std::move(object));
  }
  position.Reach(number, count_);
}

}  // namespace podreg::internal

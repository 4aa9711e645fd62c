#include "watcher/cache/reflector.h"

#include "absl/strings/numbers.h"
#include "client/base/guarded.h"
#include "client/base/status.h"
#include "client/base/worker.h"
#include "client/scope.h"
#include "podreg/client/log.h"

namespace podreg::internal {
namespace {

bool IsAtLeast(const std::string& version, const std::string& ours) {
  uint64_t their_number = 0;
  uint64_t our_number = 0;
  return absl::SimpleAtoi(version, &their_number) && absl::SimpleAtoi(ours, &our_number) &&
         their_number >= our_number;
}

}  // namespace

void Reflector::Run(const std::stop_token& stop) {
  while (!stop.stop_requested()) {
    const absl::Status status =
        Guarded("the watch's client or clock", [&] { return TakeStep(stop); });
    if (status.ok() || stop.stop_requested()) continue;
    if (!failing_since_) failing_since_ = std::chrono::system_clock::now();
    const Duration delay = backoff_.Next(status);
    const HealthReport before = store_.health().report();
    // The first failure of all goes to whoever waits for the sync.
    if (before.state != HealthReport::State::kStarting || !before.last_error.ok()) {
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
  const ListHandlers fill{
      .on_start = [this] { store_.BeginList(); },
      .on_object = [this](ObjectPtr object) { store_.AddToList(std::move(object)); }};
  absl::StatusOr<std::string> list = client_.ListEach(query_, fill, {.stop = stop});
  // One report is not enough to delete on: a server that is starting may not know the kind yet.
  const bool missing = absl::IsNotFound(list.status()) && KindIsGone(stop);
  if (std::exchange(kind_was_missing_, missing) && missing) store_.Replace({});
  PODREG_RETURN_IF_ERROR(list.status());
  version_ = *std::move(list);
  store_.EndList();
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
  const std::stop_token end = EndOfWatch();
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
  outcome.status =
      client_.Watch(query_, from, {.on_open = on_open, .on_event = on_event}, {.stop = end});
  outcome.advanced = version_ != from;
  outcome.lasted = std::chrono::floor<Duration>(clock.Now() - start);
  outcome.relist_requested = end.stop_requested();
  return outcome;
}

absl::Status Reflector::Check(const std::stop_token& stop) {
  const absl::StatusOr<std::string> current = client_.CurrentVersion(query_, {.stop = stop});
  if (RetryAfter(current.status())) {
    step_ = Step::kVerify;
    return current.status();
  }
  // A watch from a version that the server has yet to reach stays silent and loses changes.
  const bool resumes = current.ok() && (step_ == Step::kProbe || IsAtLeast(*current, version_));
  step_ = resumes && !EndOfWatch().stop_requested() ? Step::kWatch : Step::kList;
  return current.status();
}

void Reflector::Apply(WatchEventType type, ObjectPtr object) {
  version_ = object->resource_version();
  if (type == WatchEventType::kDeleted) {
    store_.Remove(KeyOf(object));
  } else if (type != WatchEventType::kBookmark) {
    store_.Put(std::move(object));
  }
}

}  // namespace podreg::internal

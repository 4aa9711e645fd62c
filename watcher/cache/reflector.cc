#include "watcher/cache/reflector.h"

#include "absl/strings/numbers.h"
#include "client/base/status.h"
#include "client/base/wait.h"
#include "client/scope.h"
#include "podreg/client/log.h"

namespace podreg::internal {
namespace {

// A watch that ends sooner than this with no progress has failed, however cleanly it ended.
constexpr Duration kShortWatch = std::chrono::seconds(1);
// A watch that lasts this long resets the backoff.
constexpr Duration kSteadyWatch = std::chrono::seconds(5);

bool IsAtLeast(const std::string& version, const std::string& ours) {
  uint64_t their_number = 0;
  uint64_t our_number = 0;
  return absl::SimpleAtoi(version, &their_number) && absl::SimpleAtoi(ours, &our_number) &&
         their_number >= our_number;
}

}  // namespace

void Reflector::Run(const std::stop_token& stop) {
  while (!stop.stop_requested()) {
    absl::Status status;
    switch (step_) {
      case Step::kList: status = List(stop); break;
      case Step::kWatch: status = Watch(stop); break;
      case Step::kVerify: status = Verify(stop); break;
    }
    if (status.ok() || stop.stop_requested()) continue;
    if (!failing_since_) failing_since_ = std::chrono::system_clock::now();
    const Duration delay = backoff_.Next(status);
    const HealthReport before = store_.health();
    // The first failure of all goes to whoever waits for the sync.
    if (before.state != HealthReport::State::kStarting || !before.last_error.ok()) {
      Log(LogLevel::kWarning, Cat(status.message(), "; retrying in ", delay.count(), " ms"));
    }
    store_.MarkFailed(status, *failing_since_);
    Sleep(*client_.options().clock, delay, stop);
  }
}

void Reflector::RequestRelist() {
  const std::lock_guard lock(mutex_);
  end_watch_.request_stop();
}

absl::Status Reflector::List(const std::stop_token& stop) {
  {
    const std::lock_guard lock(mutex_);
    end_watch_ = std::stop_source();
  }
  absl::StatusOr<ObjectList> list = client_.List(query_, {.stop = stop});
  // One report is not enough to delete on: a server that is starting may not know the kind yet.
  const bool missing = absl::IsNotFound(list.status()) && KindIsGone(stop);
  if (std::exchange(kind_was_missing_, missing) && missing) store_.Replace({});
  PODREG_RETURN_IF_ERROR(list.status());
  version_ = std::move(list->resource_version);
  store_.Replace(std::move(list->objects));
  // A first list ends whatever kept it from arriving. After that, only an open watch does.
  if (store_.health().synced()) failing_since_.reset();
  watched_since_list_ = false;
  stalled_watches_ = 0;
  step_ = Step::kWatch;
  return absl::OkStatus();
}

// A custom resource's objects go with its definition. Discovery tells that from a proxy's 404.
bool Reflector::KindIsGone(const std::stop_token& stop) {
  const Resource& resource = query_.resource;
  return !resource.group.empty() && !store_.List().empty() &&
         absl::IsNotFound(
             client_.Discover(Cat(resource.plural, ".", resource.group), {.stop = stop}).status());
}

absl::Status Reflector::Watch(const std::stop_token& stop) {
  // Only this thread replaces end_watch_, so it may read it without the lock.
  const std::stop_callback forward(stop, [this] { RequestRelist(); });
  const Clock& clock = *client_.options().clock;
  const Deadline start = clock.Now();
  const std::string from = version_;
  bool opened = false;
  const auto on_open = [&] {
    opened = true;
    if (failing_since_ && !std::exchange(told_of_recovery_, true)) {
      Log(LogLevel::kInfo, Cat("the view of ", Describe(query_), " is in sync again"));
    }
    store_.MarkSynced();
  };
  const auto on_event = [this](WatchEventType type, ObjectPtr object) {
    Apply(type, std::move(object));
  };
  absl::Status status = client_.Watch(query_, from, {.on_open = on_open, .on_event = on_event},
                                      {.stop = end_watch_.get_token()});

  const auto lasted = clock.Now() - start;
  const bool advanced = version_ != from;
  const bool worked = advanced || (opened && lasted >= kShortWatch);
  if (worked) {
    watched_since_list_ = true;
    failing_since_.reset();
    told_of_recovery_ = false;
    if (lasted >= kSteadyWatch) backoff_.Reset();
  }
  if (advanced || (worked && status.ok())) stalled_watches_ = 0;
  if (end_watch_.stop_requested()) {
    step_ = Step::kList;
    return absl::OkStatus();
  }
  if (absl::IsOutOfRange(status)) {
    // An expired version is routine, unless it is the one that a list has just given.
    step_ = Step::kList;
    return watched_since_list_ ? absl::OkStatus() : status;
  }
  if (status.ok() && worked) {
    // A server whose cache moves sends a bookmark, so total silence is rare and worth a look.
    if (!advanced) step_ = Step::kVerify;
    return status;
  }
  if (status.ok()) {
    status = absl::UnavailableError(Cat("the watch on ", Describe(query_), " ended at once"));
  }
  // A server that could not be reached may come back with another history under the same version
  // numbers. And an event that cannot be read, or that breaks every stream, would come again.
  const bool unreadable = absl::IsDataLoss(status) || absl::IsResourceExhausted(status);
  const bool resumable = RetryAfter(status) || (opened && !unreadable && ++stalled_watches_ < 2);
  step_ = resumable ? Step::kVerify : Step::kList;
  return status;
}

absl::Status Reflector::Verify(const std::stop_token& stop) {
  // A watch from a version that the server has yet to reach stays silent and loses changes.
  const absl::StatusOr<std::string> current = client_.CurrentVersion(query_, {.stop = stop});
  if (RetryAfter(current.status())) return current.status();
  step_ = current.ok() && IsAtLeast(*current, version_) ? Step::kWatch : Step::kList;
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

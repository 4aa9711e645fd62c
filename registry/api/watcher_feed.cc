#include "registry/api/watcher_feed.h"

#include "client/base/guarded.h"
#include "client/base/status.h"
#include "watcher/cache/source_health.h"

namespace podreg::internal {

absl::StatusOr<Feed::Delivered> WatcherFeed::DeliverNext(bool wait, const std::stop_token& stop) {
  const absl::StatusOr<Result> result = watcher_.Next(wait ? kNoDeadline : Deadline());
  if (stop.stop_requested() || absl::IsDeadlineExceeded(result.status())) {
    return Delivered::kNothing;
  }
  PODREG_RETURN_IF_ERROR(result.status());
  CallUser(callback_, *result);
  // A backend does not say where its replay ends, but a replay is all creates.
  return result->action == Action::kCreate ? Delivered::kPart : Delivered::kWhole;
}

std::function<HealthReport()> HealthOf(std::weak_ptr<Registry> registry) {
  return [registry = std::move(registry)] {
    const std::shared_ptr<Registry> alive = registry.lock();
    return alive ? alive->Health() : StoppedHealth();
  };
}

}  // namespace podreg::internal

// The inside of a Subscription: a worker, and how far it has come.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <stop_token>

#include "absl/status/statusor.h"
#include "client/base/mutex.h"
#include "podreg/watcher/subscription.h"

namespace podreg::internal {

// Thread-safe.
class Progress {
 public:
  void Synced();
  // Why there is no first sync yet. OK withdraws the error.
  void SetSyncError(const absl::Status& error);
  // The first call wins.
  void End(const absl::Status& status);

  // `source` gives the health of what the subscription reads. This adds its own failures.
  HealthReport Health(const std::function<HealthReport()>& source);
  absl::Status WaitForSync(Deadline deadline);
  absl::Status WaitForEnd(Deadline deadline);

 private:
  const std::chrono::system_clock::time_point started_ = std::chrono::system_clock::now();
  Mutex mutex_;
  Condition changed_;
  bool synced_ ABSL_GUARDED_BY(mutex_) = false;
  absl::Status sync_error_ ABSL_GUARDED_BY(mutex_);
  std::optional<absl::Status> end_ ABSL_GUARDED_BY(mutex_);
};

struct SubscriptionParts {
  // Runs the callbacks until it is stopped. It owns what it reads from.
  std::function<absl::Status(const std::stop_token&, Progress&)> body{};
  // Called from any thread, also after `body` is gone.
  std::function<HealthReport()> health{};
  std::shared_ptr<Progress> progress = std::make_shared<Progress>();
};

absl::StatusOr<Subscription> StartSubscription(SubscriptionParts parts);

}  // namespace podreg::internal

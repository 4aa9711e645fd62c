// The inside of a Subscription: a worker, and how far it has come.
#pragma once

#include <condition_variable>
#include <exception>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <stop_token>

#include "absl/status/statusor.h"
#include "client/base/strings.h"
#include "podreg/client/log.h"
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

  bool ended();
  absl::Status WaitForSync(Deadline deadline);
  absl::Status WaitForEnd(Deadline deadline);

 private:
  std::mutex mutex_;
  std::condition_variable changed_;
  bool synced_ = false;
  absl::Status sync_error_;
  std::optional<absl::Status> end_;
};

struct SubscriptionParts {
  // Runs the callbacks until it is stopped. It owns what it reads from.
  std::function<absl::Status(const std::stop_token&, Progress&)> body{};
  // Called from any thread, also after `body` is gone.
  std::function<HealthReport()> health{};
  std::shared_ptr<Progress> progress = std::make_shared<Progress>();
};

absl::StatusOr<Subscription> StartSubscription(SubscriptionParts parts);

// Calls a user's callback, if it is set. An exception is logged, as it would otherwise abort.
template <typename Callback, typename... Args>
void CallUser(const Callback& callback, const Args&... args) {
  try {
    if (callback) callback(args...);
  } catch (const std::exception& error) {
    Log(LogLevel::kWarning, Cat("a callback threw an exception: ", error.what()));
  } catch (...) {
    Log(LogLevel::kWarning, "a callback threw an exception");
  }
}

}  // namespace podreg::internal

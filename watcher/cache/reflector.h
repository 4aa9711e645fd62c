// The one list-then-watch loop. It keeps a Cache equal to the server's objects.
#pragma once

#include <optional>
#include <stop_token>
#include <string>

#include "client/base/mutex.h"
#include "podreg/client/client.h"
#include "watcher/cache/backoff.h"
#include "watcher/cache/cache.h"
#include "watcher/cache/next_step.h"

namespace podreg::internal {

// Whether a store's owner can do without the right to fill it, and reports that by itself.
enum class Right { kNeeded, kOptional };

class Reflector {
 public:
  // `client` and `store` must outlive it.
  Reflector(Client& client, Query query, Cache& store, Right right = Right::kNeeded)
      : client_(client),
        query_(std::move(query)),
        store_(store),
        right_(right),
        backoff_(client.options()) {
    store_.position()->Identify(query_);
  }

  // Returns only when it is stopped.
  void Run(const std::stop_token& stop);

  // Ends the present watch and lists again. Thread-safe.
  void RequestRelist();

 private:
  // Each sets the next step. An error is a failure to report, and to back off from.
  absl::Status TakeStep(const std::stop_token& stop);
  absl::Status List(const std::stop_token& stop);
  absl::Status Watch(const std::stop_token& stop);
  absl::Status Check(const std::stop_token& stop);

  std::stop_token EndOfWatch();
  WatchOutcome RunWatch(const std::stop_token& stop);
  void Apply(WatchEventType type, ObjectPtr object);
  bool KindIsGone(const std::stop_token& stop);

  Client& client_;
  const Query query_;
  Cache& store_;
  const Right right_;

  Step step_ = Step::kList;
  std::string version_;
  // How many objects match the query, whatever the store keeps of them.
  uint64_t count_ = 0;
  WatchHistory history_;
  bool kind_was_missing_ = false;
  Backoff backoff_;
  std::optional<std::chrono::system_clock::time_point> failing_since_;
  bool told_of_recovery_ = false;
  // The code of the last failure that was logged, and when to log another like it.
  absl::StatusCode logged_code_ = absl::StatusCode::kOk;
  Deadline log_again_at_;

  Mutex mutex_;
  std::stop_source end_watch_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace podreg::internal

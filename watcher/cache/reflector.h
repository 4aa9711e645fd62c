// The one list-then-watch loop. It keeps a Store equal to the server's objects.
#pragma once

#include <mutex>
#include <optional>
#include <stop_token>
#include <string>

#include "podreg/client/client.h"
#include "watcher/cache/backoff.h"
#include "watcher/cache/store.h"

namespace podreg::internal {

class Reflector {
 public:
  // `client` and `store` must outlive it.
  Reflector(Client& client, Query query, Store& store)
      : client_(client), query_(std::move(query)), store_(store), backoff_(client.options()) {}

  // Returns only when it is stopped.
  void Run(const std::stop_token& stop);

  // Ends the present watch and lists again. Thread-safe.
  void RequestRelist();

 private:
  enum class Step {
    kList,
    kWatch,
    // After a broken or silent watch: is the server's history still the one that we know?
    kVerify,
  };

  // Each sets the next step.
  absl::Status List(const std::stop_token& stop);
  absl::Status Watch(const std::stop_token& stop);
  absl::Status Verify(const std::stop_token& stop);

  void Apply(WatchEventType type, ObjectPtr object);
  bool KindIsGone(const std::stop_token& stop);

  Client& client_;
  const Query query_;
  Store& store_;

  Step step_ = Step::kList;
  std::string version_;
  // Whether a watch has worked since the last list.
  bool watched_since_list_ = false;
  // Watches in a row that broke at the present version.
  int stalled_watches_ = 0;
  bool kind_was_missing_ = false;
  Backoff backoff_;
  std::optional<std::chrono::system_clock::time_point> failing_since_;
  bool told_of_recovery_ = false;

  std::mutex mutex_;
  std::stop_source end_watch_;
};

}  // namespace podreg::internal

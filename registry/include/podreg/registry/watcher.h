// A stream of changes to read at your own pace.
#pragma once

#include <memory>
#include <stop_token>
#include <string>
#include <utility>

#include "absl/status/statusor.h"
#include "podreg/client/clock.h"
#include "podreg/registry/service.h"

namespace podreg {

struct WatchOptions {
  // Empty means every service.
  std::string service{};
  // Whether to start with a create for each live node, and not from now.
  bool replay = false;
  // Cancels the wait for the first sync.
  std::stop_token stop{};
  // Asks that one id in two namespaces be two nodes. The built-in backends always do that.
  bool by_namespace = false;
  // For a consumer that reads each service anew, as Follow does. A result then need have only the
  // name, and comes after each change, also one that undoes another. A backend may ignore it.
  bool names_only = false;
  // For one that reads with GetForCalls: the watch waits for the policies too, and with
  // `names_only` a change to one gives a result, as does each step of a warm-up.
  bool for_calls = false;
};

// A reader that falls behind blocks nobody and misses nothing: its backlog merges into the
// difference between what it last received and the present. Thread-safe. It keeps its view alive,
// also after the registry is gone, and stops when it is destroyed or assigned to. An empty or
// moved-from one acts as if stopped.
class [[nodiscard]] Watcher {
 public:
  // What a backend implements. Both functions have the contracts below, and must be thread-safe.
  class Source {
   public:
    virtual ~Source() = default;
    virtual absl::StatusOr<Result> Next(Deadline deadline) = 0;
    virtual void Stop() = 0;
  };

  Watcher() = default;
  explicit Watcher(std::shared_ptr<Source> source) : source_(std::move(source)) {}
  Watcher(Watcher&& other) noexcept = default;
  Watcher& operator=(Watcher&& other) noexcept;
  ~Watcher();

  // Blocks until the next change, or gives DeadlineExceeded; After(timeout) makes a deadline. A
  // change that is waiting is returned even if the deadline has passed. Returns Cancelled once
  // Stop() has been called, from any thread.
  absl::StatusOr<Result> Next(Deadline deadline = kNoDeadline) const;

  // Idempotent and final.
  void Stop() const;

 private:
  std::shared_ptr<Source> source_;
};

}  // namespace podreg

// The streams of /v1/watch that any client can read. Each has a watcher of its own, and no thread.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>

#include "client/base/mutex.h"
#include "podreg/registry/registry.h"
#include "podreg/registry/target.h"

namespace podreg::daemon {

// What all streams together may hold for replays and for filters on metadata, by estimate.
inline constexpr size_t kMaxStreamStateBytes = size_t{64} << 20U;

// Thread-safe. It must outlive its streams.
class WatchStreams {
 public:
  explicit WatchStreams(std::shared_ptr<Registry> registry, size_t max_state = kMaxStreamStateBytes)
      : registry_(std::move(registry)), max_state_(max_state) {}

  // As Hub::Open. ResourceExhausted if it would pass `max_state`, and is not the only one to use
  // it.
  absl::StatusOr<std::function<std::string()>> Open(const Target& target, bool replay,
                                                    std::function<void()> wake);

 private:
  class Stream;
  // By the service's name, which is empty for every service.
  using Wakers = std::multimap<std::string, std::function<void()>>;

  // Counts against the limit while it lives.
  using Allowance = std::shared_ptr<void>;

  absl::StatusOr<Allowance> Allow(size_t bytes);
  void Wake(const std::set<std::string>& changed);

  const std::shared_ptr<Registry> registry_;
  const size_t max_state_;
  internal::Mutex mutex_;
  size_t state_ ABSL_GUARDED_BY(mutex_) = 0;
  Wakers wakers_ ABSL_GUARDED_BY(mutex_);
  // Taken before the other.
  internal::Mutex start_mutex_;
  std::optional<Subscription> changes_ ABSL_GUARDED_BY(start_mutex_);
};

}  // namespace podreg::daemon

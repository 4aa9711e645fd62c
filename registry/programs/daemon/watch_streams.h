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

// Thread-safe. It must outlive its streams.
class WatchStreams {
 public:
  explicit WatchStreams(std::shared_ptr<Registry> registry) : registry_(std::move(registry)) {}

  // As Hub::Open.
  absl::StatusOr<std::function<std::string()>> Open(const Target& target, bool replay,
                                                    std::function<void()> wake);

 private:
  class Stream;
  // By the service's name, which is empty for every service.
  using Wakers = std::multimap<std::string, std::function<void()>>;

  void Wake(const std::set<std::string>& changed);

  const std::shared_ptr<Registry> registry_;
  internal::Mutex mutex_;
  Wakers wakers_ ABSL_GUARDED_BY(mutex_);
  // Taken before the other.
  internal::Mutex start_mutex_;
  std::optional<Subscription> changes_ ABSL_GUARDED_BY(start_mutex_);
};

}  // namespace podreg::daemon

// No event from Kubernetes says that a warm-up has reached its next step. This does.
#pragma once

#include <functional>
#include <set>
#include <string>

#include "client/base/mutex.h"
#include "client/base/worker.h"
#include "registry/state/service_state.h"

namespace podreg::internal {

struct WarmupProgress {
  // Whether some node has another weight than at the state's own time.
  bool has_stepped = false;
  bool is_under_way = false;
};

WarmupProgress WarmupOf(const ServiceState& state, uint32_t now);

// Thread-safe. It has a thread only from the first Add on.
class WarmupTimer {
 public:
  // `look` runs on that thread with no lock held, and returns whether to look at the name again.
  explicit WarmupTimer(std::function<bool(const std::string& name)> look)
      : look_(std::move(look)) {}

  // The name is looked at within a second.
  void Add(const std::string& name);
  void Stop() const { worker_.Stop(); }

 private:
  void Run(const std::stop_token& stop);

  const std::function<bool(const std::string&)> look_;
  Mutex mutex_;
  Condition added_;
  std::set<std::string> names_ ABSL_GUARDED_BY(mutex_);
  bool started_ ABSL_GUARDED_BY(mutex_) = false;
  Worker worker_;
};

}  // namespace podreg::internal

// The nodes behind one host, for threads that must not wait.
#pragma once

#include <workflow/EndpointParams.h>

#include <atomic>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <thread>

#include "client/base/mutex.h"
#include "podreg/workflow/policy.h"

class WFTimerTask;

namespace podreg::internal {

// Thread-safe. A policy shares it with its tasks.
class Upstream {
 public:
  // Its end joins threads, so the last owner leaves that to a new thread, unless it calls Release.
  static absl::StatusOr<std::shared_ptr<Upstream>> Open(const std::shared_ptr<Registry>& registry,
                                                        std::string_view target,
                                                        const WorkflowPolicyOptions& options);
  static void Release(std::shared_ptr<Upstream> upstream);

  // A task that ends at the first sync or at the timeout. Null once that sync is done.
  WFTimerTask* NewSyncTimer();

  // A node whose address is a host and a port, or else it logs why there is none. Never waits.
  std::optional<Choice> Pick(PickOptions pick);

  // Logs it once between two changes of the service, however many tasks meet the problem.
  void Report(std::string_view problem);

  const EndpointParams& endpoint_params() const { return endpoint_params_; }

 private:
  Upstream(std::string_view target, const Selector& selector, const WorkflowPolicyOptions& options);
  static void Destroy(Upstream* upstream);

  void OnChange();

  const std::string target_;
  const Selector selector_;
  const Duration sync_timeout_;
  const EndpointParams endpoint_params_;
  const std::string timer_name_;
  std::atomic<std::thread::id> may_wait_{};

  Mutex mutex_;
  // Set under mutex_, so that no timer is made after the others have been cancelled.
  std::atomic<bool> synced_ = false;
  std::set<std::string, std::less<>> reported_ ABSL_GUARDED_BY(mutex_);
  // Last, because its thread uses the others.
  Subscription following_;
};

}  // namespace podreg::internal

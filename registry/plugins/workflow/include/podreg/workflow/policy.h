// Workflow's client tasks, and so srpc's calls, on a registry.
#pragma once

#include <chrono>
#include <memory>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "podreg/registry/registry.h"
#include "podreg/registry/selector.h"

// From workflow/EndpointParams.h.
struct EndpointParams;

namespace podreg {

struct WorkflowPolicyOptions {
  // What URLs name as their host. By default the target itself, as in "http://orders(version=2)/".
  std::string host{};
  // The key of kConsistentHash is the URL's fragment, or else its path and query.
  SelectorOptions selector{};
  // How long a task waits for the first sync. It holds no thread meanwhile.
  Duration sync_timeout = std::chrono::seconds(5);
  // The connection limit and timeouts for each node; they are copied. By default Workflow's own.
  const EndpointParams* endpoint_params = nullptr;
};

// While it lives, each task for its host goes to a node that a selector picks. A task that gets no
// node ends with WFT_STATE_TASK_ERROR and WFT_ERR_UPSTREAM_UNAVAILABLE, and the reason is logged.
class [[nodiscard]] WorkflowPolicy {
 public:
  // Adds it to Workflow's name service, and starts to follow the service without waiting for it.
  // AlreadyExists if the host, in any letter case, has a policy or an upstream. Thread-safe.
  static absl::StatusOr<WorkflowPolicy> Add(const std::shared_ptr<Registry>& registry,
                                            std::string_view target,
                                            const WorkflowPolicyOptions& options = {});

  WorkflowPolicy() = default;
  WorkflowPolicy(WorkflowPolicy&& other) noexcept;
  WorkflowPolicy& operator=(WorkflowPolicy&& other) noexcept;
  // Gives the host back to DNS. Tasks under way go on, with their retries, and it does not wait for
  // them. If there are none, it waits for its own thread to stop, as a Subscription does.
  ~WorkflowPolicy();

 private:
  // In lower case. Empty if this holds no policy.
  std::string host_;
};

}  // namespace podreg

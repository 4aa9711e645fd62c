// Takes one task to a node, and again for each retry.
#pragma once

#include <workflow/WFNameService.h>

#include <memory>

#include "registry/plugins/workflow/upstream.h"

namespace podreg::internal {

// The upstream of a task's earlier attempts, or null before its first.
std::shared_ptr<Upstream> UpstreamOf(const WFNSTracing& tracing);

// With a null `upstream`, the task gets no node.
WFRouterTask* NewRouterTask(const WFNSParams& params, std::shared_ptr<Upstream> upstream,
                            router_callback_t callback);

// Ends an attempt that got no answer. Any other is reported as a success when its task ends.
void EndFailedAttempt(WFNSTracing& tracing, bool blame_node);

}  // namespace podreg::internal

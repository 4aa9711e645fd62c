// What podregd tells Prometheus: its own metrics, and the nodes to scrape.
#pragma once

#include <span>
#include <string>

#include "podreg/grpc/xds_server.h"
#include "registry/state/service_state.h"

namespace podreg::daemon {

struct Figures {
  RegistryStats registry;
  HealthReport health;
  XdsStats xds;
  uint64_t http_refusals;
  // As Guard has them.
  uint64_t caller_refusals;
  bool is_open;
};

// The text exposition format.
std::string MetricsText(const Figures& figures);

// The body for HTTP service discovery: one target group for each node, with what its own pod
// states.
std::string ScrapeTargets(std::span<const internal::StatePtr> states,
                          const internal::Liveness& liveness, const Filter& filter);

}  // namespace podreg::daemon

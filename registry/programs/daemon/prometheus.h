// What podregd tells Prometheus: its own metrics, and the nodes to scrape.
#pragma once

#include <span>
#include <string>

#include "podreg/grpc/xds_server.h"
#include "registry/remote/call_report.h"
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
  // Over HTTP.
  uint64_t refused_reports;
  // As Ledger has them.
  uint64_t refused_series;
  // Those that the scraper may see.
  std::vector<internal::StatePtr> states;
  internal::Liveness liveness;
  internal::CallCounts calls;
};

// The text exposition format.
std::string MetricsText(const Figures& figures);

// The body for HTTP service discovery: one target group for each node, with what its own pod
// states.
std::string ScrapeTargets(std::span<const internal::StatePtr> states,
                          const internal::Liveness& liveness, const Filter& filter);

}  // namespace podreg::daemon

// podregd's HTTP routes.
#pragma once

#include "podreg/grpc/xds_server.h"
#include "registry/programs/daemon/http_server.h"

namespace podreg::daemon {

// Both registries must have single_view set, and share their client. Once the view of `live` is
// started, no route waits for the API server.
struct Sources {
  Registry& live;
  // With unready and cordoned pods too. Only Prometheus is told of those.
  Registry& running;
  std::function<XdsStats()> xds_stats;
};

// Thread-safe.
HttpResponse Route(const Sources& sources, const HttpRequest& request);

}  // namespace podreg::daemon

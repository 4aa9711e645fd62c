// podregd's HTTP routes.
#pragma once

#include "podreg/grpc/xds_server.h"
#include "registry/programs/daemon/http_server.h"

namespace podreg::daemon {

// `registry` must have single_view set and that view started. No route then waits for the API
// server. Thread-safe.
HttpResponse Route(Registry& registry, const std::function<XdsStats()>& xds_stats,
                   const HttpRequest& request);

}  // namespace podreg::daemon

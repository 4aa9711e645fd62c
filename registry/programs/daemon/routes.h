// podregd's HTTP routes.
#pragma once

#include "podreg/grpc/xds_server.h"
#include "registry/programs/daemon/answer_cache.h"
#include "registry/programs/daemon/http_server.h"
#include "registry/programs/daemon/hub.h"
#include "registry/programs/daemon/watch_streams.h"

namespace podreg::daemon {

// The registries must have single_view set, and share their client. Once the view of `live` is
// started, only the first explanation waits for the API server.
struct Sources {
  std::shared_ptr<Registry> live;
  // With unready and cordoned pods too. Only Prometheus is told of those.
  std::shared_ptr<Registry> running = live;
  // The parts of `live`.
  DialectRegistries dialects{{Dialect::kMicroMu, live}};
  // What `live` reads.
  std::vector<std::string> namespaces{kAllNamespaces};
  bool include_not_ready = false;
  std::function<XdsStats()> xds_stats = [] { return XdsStats(); };
};

// Thread-safe. It must outlive the server that it answers for.
class Routes {
 public:
  explicit Routes(Sources sources)
      : sources_(std::move(sources)), hub_(sources_.dialects), watches_(sources_.live) {}

  // An HttpServer::Handler.
  HttpResponse Handle(const HttpRequest& request);

 private:
  absl::StatusOr<HttpResponse> FromView(const HttpRequest& request);
  absl::StatusOr<HttpResponse> Watch(const HttpRequest& request);
  absl::StatusOr<HttpResponse> WatchAsReader(const HttpRequest& request);
  absl::StatusOr<std::string> ExplainToReader(const HttpRequest& request) const;
  // What a reader asks for, or InvalidArgument if that is not served here.
  absl::StatusOr<internal::StreamScope> ScopeOf(const HttpRequest& request) const;
  absl::StatusOr<HttpResponse> Cached(const HttpRequest& request, Registry& registry,
                                      const std::function<absl::StatusOr<std::string>()>& json);

  const Sources sources_;
  Hub hub_;
  WatchStreams watches_;
  AnswerCache answers_;
};

}  // namespace podreg::daemon

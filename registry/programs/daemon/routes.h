// podregd's HTTP routes.
#pragma once

#include <atomic>

#include "podreg/grpc/xds_server.h"
#include "registry/programs/daemon/answer_cache.h"
#include "registry/programs/daemon/event_streams.h"
#include "registry/read/indexed_registry.h"

namespace podreg::daemon {

struct Sources {
  // It must have single_view set. Only the first explanation waits for the API server.
  std::shared_ptr<internal::IndexedRegistry> registry;
  // What its StartIndex gave.
  std::shared_ptr<internal::Index> index;
  // What it reads.
  std::vector<Dialect> dialects{Dialect::kMicroMu};
  std::vector<std::string> namespaces{kAllNamespaces};
  std::function<XdsStats()> xds_stats = [] { return XdsStats(); };
};

// Thread-safe. It must outlive the server that it answers for.
class Routes {
 public:
  explicit Routes(Sources sources)
      : sources_(std::move(sources)),
        readers_(sources_.index,
                 sources_.namespaces.size() > 1 || sources_.namespaces.front() == kAllNamespaces) {}

  // An HttpServer::Handler. On the server's own thread it reads only the index's health.
  HttpResponse Handle(const HttpRequest& request);

  // From now on /readyz fails. All else is answered as before.
  void TurnUnready() { stopping_ = true; }

 private:
  absl::StatusOr<HttpResponse> FromView(const HttpRequest& request);
  absl::StatusOr<HttpResponse> Watch(const HttpRequest& request);
  absl::StatusOr<HttpResponse> WatchAsReader(const HttpRequest& request);
  absl::StatusOr<HttpResponse> ChangeKeys(const HttpRequest& request);
  absl::StatusOr<std::string> ExplainToReader(const HttpRequest& request) const;
  // What a reader asks for, or InvalidArgument if that is not served here.
  absl::StatusOr<internal::StreamScope> ScopeOf(const HttpRequest& request) const;
  absl::StatusOr<HttpResponse> Cached(const HttpRequest& request,
                                      const std::function<absl::StatusOr<std::string>()>& json);

  const Sources sources_;
  ReaderStreams readers_;
  AnswerCache answers_;
  std::atomic<bool> stopping_ = false;
};

}  // namespace podreg::daemon

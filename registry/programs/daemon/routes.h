// podregd's HTTP routes.
#pragma once

#include <atomic>

#include "client/base/refusals.h"
#include "client/scope.h"
#include "registry/programs/counts/ledger.h"
#include "registry/programs/counts/reporters.h"
#include "registry/programs/counts/siblings.h"
#include "registry/programs/daemon/answer_cache.h"
#include "registry/programs/daemon/event_streams.h"
#include "registry/read/indexed_registry.h"

namespace podreg::daemon {

struct Sources {
  // It must have single_view set. Only the first explanation waits for the API server.
  std::shared_ptr<internal::IndexedRegistry> registry;
  // What its StartIndex gave.
  std::shared_ptr<internal::Index> index;
  std::shared_ptr<Guard> guard = std::make_shared<Guard>();
  std::shared_ptr<Ledger> ledger = std::make_shared<Ledger>(index);
  std::shared_ptr<Siblings> siblings = std::make_shared<Siblings>();
  // As in Reporters.
  size_t report_rate = Reporters::kDefaultRate;
  // What it reads.
  std::vector<Dialect> dialects{Dialect::kMicroMu};
  std::vector<std::string> namespaces{kAllNamespaces};
  // What a request on loopback may call podregd, beside localhost and an IP address.
  std::vector<std::string> host_names{};
  std::function<XdsStats()> xds_stats = [] { return XdsStats(); };
};

// Thread-safe. It must outlive the server that it answers for.
class Routes {
 public:
  explicit Routes(Sources sources)
      : sources_(std::move(sources)),
        readers_(sources_.index, internal::AreSeveral(sources_.namespaces)),
        reporters_(sources_.report_rate) {}

  // An HttpServer::Handler. On the server's own thread it reads only who calls, and the health.
  HttpResponse Handle(const HttpRequest& request);

  // Of all routes for GET but the two probes. One that ends in '/' and is not the root takes a
  // name.
  static std::vector<std::string> Paths();

  // From now on /readyz fails, and so do reports of calls. All else is answered as before.
  void TurnUnready() { stopping_ = true; }

 private:
  // A request that has been admitted. Whatever a route shows must come through its visit.
  struct Call {
    HttpRequest request;
    std::shared_ptr<Visit> visit;
  };
  using Reply = absl::StatusOr<HttpResponse>;
  using Json = absl::StatusOr<std::string>;

  static constexpr std::string_view kCallsPrefix = "/v1/calls/";

  struct Route;
  static std::span<const Route> Table();
  HttpResponse Respond(const Route* route, const Call& call);

  static Reply Dashboard(const Call& call);
  Reply Health(const Call& call) const;
  Reply Metrics(const Call& call) const;
  Reply ListServices(const Call& call);
  Reply GetService(const Call& call);
  Reply ListRoutes(const Call& call);
  Reply ListScrapeTargets(const Call& call);
  Reply ListNotLive(const Call& call);
  Reply ExplainToReader(const Call& call);
  Reply Watch(const Call& call);
  Reply WatchAsReader(const Call& call);
  Reply ChangeKeys(const Call& call);
  Reply ListCalls(const Call& call) const;
  Reply TakeReport(const Call& call);

  absl::StatusOr<std::vector<Explanation>> Explanations(const Call& call) const;
  Reply Cached(const Call& call, const std::function<Json()>& json);

  const Sources sources_;
  ReaderStreams readers_;
  Reporters reporters_;
  AnswerCache answers_;
  internal::Refusals refused_reports_;
  std::atomic<bool> stopping_ = false;
};

}  // namespace podreg::daemon

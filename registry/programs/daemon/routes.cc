#include "registry/programs/daemon/routes.h"

#include "absl/strings/numbers.h"
#include "absl/time/time.h"
#include "client/base/json.h"
#include "client/base/status.h"
#include "client/scope.h"
#include "dashboard_html.h"
#include "registry/dialects/dialect.h"
#include "registry/programs/common/filtered.h"
#include "registry/programs/common/json_output.h"
#include "registry/programs/common/route.h"
#include "registry/programs/daemon/prometheus.h"
#include "registry/programs/daemon/requests.h"
#include "registry/state/snapshot_control.h"

namespace podreg::daemon {
namespace {

using internal::Cat;
using internal::SnapshotControl;
using program::ToJson;

constexpr std::string_view kServicePrefix = "/v1/services/";

HttpResponse Error(const absl::Status& status) {
  unsigned code = 503;
  if (absl::IsInvalidArgument(status)) code = 400;
  if (absl::IsPermissionDenied(status)) code = 403;
  if (absl::IsNotFound(status)) code = 404;
  if (absl::IsResourceExhausted(status)) code = 429;
  return JsonError(code, internal::ToStd(status.message()));
}

HttpResponse Text(std::string body) {
  return {.content_type = "text/plain; charset=utf-8", .body = std::move(body)};
}

absl::Status Started(const HealthReport& health) {
  if (health.state != HealthReport::State::kStarting) return absl::OkStatus();
  return absl::UnavailableError(Cat("waiting for the first sync",
                                    health.last_error.ok() ? "" : ": ",
                                    health.last_error.message()));
}

// The stream ends when its visit does, and sends nothing after that.
HttpResponse Streaming(const std::shared_ptr<Visit>& visit, EventStream stream,
                       std::function<bool()> is_due) {
  return {.content_type = "text/event-stream",
          .stream =
              [visit, stream = std::move(stream)] {
                return visit->Identify().admission.ok() ? stream() : StreamPart{.is_over = true};
              },
          .is_due = std::move(is_due)};
}

internal::StreamScope ServedBy(const Sources& sources) {
  return {sources.namespaces, sources.dialects, sources.index->liveness().include_not_ready};
}

}  // namespace

struct Routes::Route {
  // Each needs those before it too.
  enum Needs { kNothing, kWorker, kView, kReplicas };

  std::string_view path;
  Needs needs;
  std::function<Reply(Routes&, const Call&)> answer;
  bool is_post = false;

  bool Takes(const HttpRequest& request) const {
    const bool takes_name = path.size() > 1 && path.ends_with('/');
    return is_post == request.body.has_value() &&
           (takes_name ? request.path.starts_with(path) : request.path == path);
  }
};

std::span<const Routes::Route> Routes::Table() {
  static const auto* const table = new std::vector<Route>{
      {"/", Route::kNothing, [](Routes& /*routes*/, const Call& call) { return Dashboard(call); }},
      {"/v1/health", Route::kNothing, &Routes::Health},
      {"/metrics", Route::kWorker, &Routes::Metrics},
      // Behind a load balancer it may be meant for another replica, whatever the state of this one.
      {"/v1/follow", Route::kWorker, &Routes::ChangeKeys},
      {"/v1/services", Route::kView, &Routes::ListServices},
      {kServicePrefix, Route::kView, &Routes::GetService},
      {"/v1/routes", Route::kView, &Routes::ListRoutes},
      {"/v1/prometheus", Route::kView, &Routes::ListScrapeTargets},
      {"/v1/not-live", Route::kView, &Routes::ListNotLive},
      {"/v1/explain", Route::kView, &Routes::ExplainToReader},
      {"/v1/watch", Route::kView, &Routes::Watch},
      {"/v1/calls", Route::kReplicas, &Routes::ListCalls},
      {kCallsPrefix, Route::kReplicas, &Routes::ListCalls},
      {"/v1/calls", Route::kView, &Routes::TakeReport, true}};
  return *table;
}

std::vector<std::string> Routes::Paths() {
  std::vector<std::string> paths;
  for (const Route& route : Table()) {
    if (!route.is_post) paths.emplace_back(route.path);
  }
  return paths;
}

HttpResponse Routes::Handle(const HttpRequest& request) {
  if (request.path == "/healthz") return Text("ok\n");
  const absl::Status started = Started(sources_.index->health().report());
  if (request.path == "/readyz") {
    if (!started.ok()) return Error(started);
    return stopping_ ? JsonError(503, "podregd is stopping") : Text("ok\n");
  }
  if (const absl::Status named = CheckHostHeader(request, sources_.host_names); !named.ok())
    return Error(named);
  const Call call{request, std::make_shared<Visit>(*sources_.guard, request.ip)};
  const XdsCaller::Identity caller = call.visit->Identify();
  if (!caller.admission.ok() && (!caller.is_awaited || !started.ok()))
    return Error(started.ok() ? caller.admission : started);
  const auto found =
      std::ranges::find_if(Table(), [&](const Route& one) { return one.Takes(request); });
  const Route* route = found == Table().end() ? nullptr : &*found;
  const Route::Needs needs = route != nullptr ? route->needs : Route::kNothing;
  if (needs >= Route::kView && !started.ok()) return Error(started);
  if (caller.admission.ok() && needs == Route::kNothing) return Respond(route, call);

  const bool asks_replicas = needs == Route::kReplicas && Parameter(request, "replica") != "true";
  const uint64_t round = asks_replicas ? sources_.siblings->AskForRound() : 0;
  HttpResponse response{.later = [this, route, call] { return Respond(route, call); }};
  // No worker waits for a replica, which may be waiting for one of these.
  if (!caller.admission.ok() || round > 0) {
    response.is_due = [this, round, visit = call.visit] {
      const XdsCaller::Identity now = visit->Identify();
      return (now.admission.ok() || !now.is_awaited) && sources_.siblings->HasDone(round);
    };
  }
  return response;
}

HttpResponse Routes::Respond(const Route* route, const Call& call) {
  if (const absl::Status admission = call.visit->Identify().admission; !admission.ok())
    return Error(admission);
  if (route == nullptr && call.request.body) return JsonError(405, "podregd is read-only");
  if (route == nullptr)
    return JsonError(404, "there is no route " + internal::Quote(call.request.path));
  Reply reply = route->answer(*this, call);
  return reply.ok() ? *std::move(reply) : Error(reply.status());
}

Routes::Reply Routes::Dashboard(const Call& /*call*/) {
  return HttpResponse{.content_type = "text/html; charset=utf-8", .body = kDashboardHtml};
}

Routes::Reply Routes::Health(const Call& /*call*/) const {
  const HealthReport health = sources_.index->health().report();
  internal::JsonWriter out;
  out.BeginObject().Field("state", ToString(health.state));
  out.Field("since", absl::FormatTime("%Y-%m-%dT%H:%M:%SZ", absl::FromChrono(health.since),
                                      absl::UTCTimeZone()));
  out.Field("error", internal::ToStd(health.last_error.message()));
  return HttpResponse{.body = out.EndObject().str() + "\n"};
}

Routes::Reply Routes::Metrics(const Call& call) const {
  PODREG_RETURN_IF_ERROR(call.visit->MayList({}, {internal::kEveryKey}));
  const internal::Index& index = *sources_.index;
  const auto is_seen = [&](const CallSeries& series) {
    return call.visit->Sees(series.namespace_name, series.service);
  };
  const Figures figures{.registry = sources_.registry->Stats(),
                        .health = index.health().report(),
                        .xds = sources_.xds_stats(),
                        .http_refusals = call.request.refused_so_far,
                        .caller_refusals = sources_.guard->refusals(),
                        .is_open = sources_.guard->is_open(),
                        .refused_reports = refused_reports_.count(),
                        .refused_series = sources_.ledger->refusals(),
                        .states = call.visit->StatesIn(index, ""),
                        .liveness = index.liveness(),
                        .calls = sources_.ledger->Sheet(is_seen).Totals()};
  return HttpResponse{.content_type = "text/plain; version=0.0.4; charset=utf-8",
                      .body = MetricsText(figures)};
}

Routes::Reply Routes::ListServices(const Call& call) {
  PODREG_ASSIGN_OR_RETURN(const Target target, AllowedTarget(call.request, *call.visit));
  return Cached(call, [&]() -> Json {
    const internal::Index& index = *sources_.index;
    std::vector<Service> services;
    for (const Snapshot& snapshot :
         SnapshotControl::MakeEach(call.visit->StatesIn(index, ""), index.liveness()))
      std::ranges::move(Select(snapshot, target.filter), std::back_inserter(services));
    return ToJson(services);
  });
}

Routes::Reply Routes::GetService(const Call& call) {
  const std::string name = call.request.path.substr(kServicePrefix.size());
  PODREG_ASSIGN_OR_RETURN(const Target target, AllowedTarget(call.request, *call.visit, name));
  return Cached(call, [&]() -> Json {
    const std::string hint = program::UnclosedFilterHint(target.service);
    if (const absl::Status valid = sources_.registry->CheckServiceName(target.service); !valid.ok())
      return absl::NotFoundError(Cat(valid.message(), hint));
    const Snapshot snapshot = SnapshotControl::Make(
        call.visit->StatesIn(*sources_.index, target.service), sources_.index->liveness());
    const std::vector<Service> versions = Select(snapshot, target.filter);
    if (!versions.empty()) return ToJson(versions);
    if (!snapshot.empty()) return program::NoneMatches(target);
    const std::string own = call.visit->confined_to();
    return absl::NotFoundError(
        Cat("the service ", internal::Quote(target.service), " has no live node ",
            own.empty() ? internal::DescribeNamespaces(sources_.namespaces)
                        : "for this caller" + internal::HiddenServiceHint(own),
            hint));
  });
}

// That of each service with a matching node, for a caller in its namespace and in no zone.
Routes::Reply Routes::ListRoutes(const Call& call) {
  PODREG_ASSIGN_OR_RETURN(Target target, AllowedTarget(call.request, *call.visit));
  return Cached(call, [&]() -> Json {
    const std::string only = target.filter.namespace_name;
    std::vector<program::Route> routes;
    for (const internal::StatePtr& state : call.visit->StatesIn(*sources_.index, "")) {
      if (!only.empty() && only != state->namespace_name) continue;
      target.service = state->name;
      target.filter.namespace_name = state->namespace_name;
      program::Route route = program::MakeRoute(
          SnapshotControl::Make({state}, sources_.index->liveness()), target, "");
      // A matching node has a part, or is a problem.
      if (!route.parts.empty() || !route.plan.problems.empty()) routes.push_back(std::move(route));
    }
    return ToJson(routes);
  });
}

Routes::Reply Routes::ListScrapeTargets(const Call& call) {
  PODREG_ASSIGN_OR_RETURN(const bool running, Flag(call.request, "include_not_ready"));
  PODREG_ASSIGN_OR_RETURN(const Target target, AllowedTarget(call.request, *call.visit));
  return Cached(call, [&]() -> Json {
    const internal::Liveness wider{.include_not_ready = true, .include_cordoned = true};
    return ScrapeTargets(call.visit->StatesIn(*sources_.index, ""),
                         running ? wider : sources_.index->liveness(), target.filter);
  });
}

// Explain(name) would list every pod, and no client may make podregd do that.
absl::StatusOr<std::vector<Explanation>> Routes::Explanations(const Call& call) const {
  absl::StatusOr<std::vector<Explanation>> entries = sources_.registry->Explain("");
  // A right that podregd lacks must not pass for one that the caller does.
  if (!entries.ok()) return absl::UnavailableError(entries.status().message());
  std::erase_if(*entries, [&](const Explanation& entry) {
    return !call.visit->Sees(entry.namespace_name, entry.service);
  });
  return entries;
}

Routes::Reply Routes::ListNotLive(const Call& call) {
  PODREG_RETURN_IF_ERROR(call.visit->MayList({}, {internal::kEveryKey}));
  return Cached(call, [&]() -> Json {
    PODREG_ASSIGN_OR_RETURN(std::vector<Explanation> entries, Explanations(call));
    std::erase_if(entries, [](const Explanation& entry) { return entry.live; });
    return ToJson(entries, true);
  });
}

Routes::Reply Routes::ExplainToReader(const Call& call) {
  PODREG_ASSIGN_OR_RETURN(const internal::StreamScope scope,
                          ScopeOf(call.request, ServedBy(sources_)));
  const std::string name = Parameter(call.request, "service");
  PODREG_RETURN_IF_ERROR(call.visit->MayList(scope.namespaces, {internal::KeyFor(name)}));
  return Cached(call, [&]() -> Json {
    PODREG_ASSIGN_OR_RETURN(std::vector<Explanation> entries, Explanations(call));
    const std::string key_name = internal::KeyName(name);
    std::erase_if(entries, [&](const Explanation& entry) {
      const bool named =
          name.empty() || entry.service == name || (!entry.live && entry.service == key_name);
      return !named || !(scope.namespaces.empty() ||
                         std::ranges::count(scope.namespaces, entry.namespace_name) > 0);
    });
    for (Explanation& entry : entries) {
      const absl::StatusOr<Dialect> dialect = internal::ParseDialect(entry.dialect);
      if (!dialect.ok() || std::ranges::count(scope.dialects, *dialect) > 0) continue;
      entry.live = false;
      entry.reason = Cat("this registry does not read the ", entry.dialect, " dialect");
    }
    return ToJson(entries, true);
  });
}

Routes::Reply Routes::Cached(const Call& call, const std::function<Json()>& json) {
  const auto build = [&]() -> Json {
    PODREG_ASSIGN_OR_RETURN(std::string text, json());
    return std::move(text) + "\n";
  };
  PODREG_ASSIGN_OR_RETURN(
      const Answer answer,
      answers_.Get(Cat(call.visit->ViewKey(), " ", CacheKey(call.request)),
                   sources_.index->counters()->revision, call.request.arrived, build));
  return HttpResponse{.shared_body = answer.body, .etag = answer.etag};
}

Routes::Reply Routes::Watch(const Call& call) {
  const auto& [request, visit] = call;
  if (request.query.contains("protocol")) return WatchAsReader(call);
  PODREG_ASSIGN_OR_RETURN(const bool replay, Flag(request, "replay"));
  PODREG_ASSIGN_OR_RETURN(const Target target,
                          AllowedTarget(request, *visit, Parameter(request, "service")));
  if (!target.service.empty())
    PODREG_RETURN_IF_ERROR(sources_.registry->CheckServiceName(target.service));
  HttpResponse response =
      Streaming(visit, StreamResults(sources_.index, *visit, target, replay, request.wake),
                [visit = call.visit] { return !visit->Identify().admission.ok(); });
  response.body = "retry: 1000\n\n";
  return response;
}

Routes::Reply Routes::WatchAsReader(const Call& call) {
  const auto& [request, visit] = call;
  PODREG_ASSIGN_OR_RETURN(const internal::StreamScope scope, ScopeOf(request, ServedBy(sources_)));
  const auto longest = internal::kLongestHeartbeat.count();
  auto seconds = longest;
  if (request.query.contains("heartbeat") &&
      (!absl::SimpleAtoi(Parameter(request, "heartbeat"), &seconds) || seconds < 1 ||
       seconds > longest)) {
    return internal::Invalid("heartbeat takes 1 to ", longest, " seconds");
  }
  return Streaming(visit,
                   readers_.Open(visit, Keys(request, "keys"), scope, std::chrono::seconds(seconds),
                                 request.wake, Parameter(request, "position")),
                   std::bind_front(&Visit::HasNews, visit));
}

Routes::Reply Routes::ChangeKeys(const Call& call) {
  const HttpRequest& request = call.request;
  internal::KeyRequest keys{.stream = Parameter(request, "stream"),
                            .add = Keys(request, "add"),
                            .drop = Keys(request, "drop")};
  if (!absl::SimpleAtoi(Parameter(request, "serial"), &keys.serial) || keys.serial == 0) {
    return internal::Invalid("serial takes a positive number");
  }
  PODREG_RETURN_IF_ERROR(readers_.ChangeKeys(keys));
  return HttpResponse{.body = "{}\n"};
}

}  // namespace podreg::daemon

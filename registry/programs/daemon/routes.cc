#include "registry/programs/daemon/routes.h"

#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "absl/time/time.h"
#include "client/base/json.h"
#include "client/base/status.h"
#include "dashboard_html.h"
#include "registry/dialects/dialect.h"
#include "registry/programs/common/filtered.h"
#include "registry/programs/common/json_output.h"
#include "registry/programs/common/route.h"
#include "registry/programs/daemon/prometheus.h"
#include "registry/state/snapshot_control.h"

namespace podreg::daemon {
namespace {

using internal::Cat;
using internal::Invalid;
using program::ToJson;
using State = HealthReport::State;

constexpr std::string_view kServicePrefix = "/v1/services/";

HttpResponse Error(const absl::Status& status) {
  const unsigned code = absl::IsInvalidArgument(status) ? 400 : 503;
  return JsonError(absl::IsNotFound(status) ? 404 : code, internal::ToStd(status.message()));
}

HttpResponse Text(std::string body) {
  return {.content_type = "text/plain; charset=utf-8", .body = std::move(body)};
}

// Of several, the last counts.
std::string Parameter(const HttpRequest& request, const std::string& name) {
  const auto [first, end] = request.query.equal_range(name);
  return first == end ? "" : std::prev(end)->second;
}

absl::StatusOr<bool> Flag(const HttpRequest& request, const std::string& name) {
  const std::string value = Parameter(request, name);
  if (value.empty() || value == "true" || value == "false") return value == "true";
  return Invalid(name, " takes true or false");
}

// `name` may be empty, or have a filter of its own.
absl::StatusOr<Target> TargetOf(const HttpRequest& request, std::string_view name = "") {
  Filter filter;
  for (const auto& [key, value] : request.query) {
    if (key == "version" || key == "namespace") PODREG_RETURN_IF_ERROR(filter.Add(key, value));
    if (key == "meta") PODREG_RETURN_IF_ERROR(program::AddPair(key, value, filter));
  }
  return ParseNameOrTarget(name, std::move(filter));
}

std::string HealthJson(const HealthReport& health) {
  internal::JsonWriter out;
  out.BeginObject().Field("state", ToString(health.state));
  out.Field("since", absl::FormatTime("%Y-%m-%dT%H:%M:%SZ", absl::FromChrono(health.since),
                                      absl::UTCTimeZone()));
  return out.Field("error", internal::ToStd(health.last_error.message())).EndObject().str() + "\n";
}

std::vector<std::string> Parameters(const HttpRequest& request, const std::string& name) {
  std::vector<std::string> values;
  for (auto [next, end] = request.query.equal_range(name); next != end; ++next) {
    values.push_back(next->second);
  }
  return values;
}

// It leaves out the parameters that no route reads, such as one that is meant to defeat caches.
std::string CacheKey(const HttpRequest& request) {
  std::string key = Cat(request.path.size(), ":", request.path);
  for (const char* name : {"version", "namespace", "meta", "include_not_ready", "include_cordoned",
                           "service", "dialect", "protocol"}) {
    for (const std::string& value : Parameters(request, name)) {
      key += Cat(name, value.size(), ":", value);
    }
  }
  return key;
}

internal::KeyNames Keys(const HttpRequest& request, const std::string& name) {
  return absl::StrSplit(Parameter(request, name), ',', absl::SkipEmpty());
}

// The route of each service that has a matching node, for a caller in its namespace and in no zone.
absl::StatusOr<std::string> RoutesJson(const internal::Index& index, const HttpRequest& request) {
  PODREG_ASSIGN_OR_RETURN(Target target, TargetOf(request));
  const std::string only = target.filter.namespace_name;
  std::vector<program::Route> routes;
  for (const internal::StatePtr& state : index.States("")) {
    if (!only.empty() && only != state->namespace_name) continue;
    target.service = state->name;
    target.filter.namespace_name = state->namespace_name;
    program::Route route =
        program::MakeRoute(internal::SnapshotControl::Make({state}, index.liveness()), target, "");
    // A matching node has a part, or is a problem.
    if (!route.parts.empty() || !route.plan.problems.empty()) routes.push_back(std::move(route));
  }
  return ToJson(routes);
}

}  // namespace

HttpResponse Routes::Handle(const HttpRequest& request) {
  const std::string& path = request.path;
  if (path == "/healthz") return Text("ok\n");
  if (path == "/") return {.content_type = "text/html; charset=utf-8", .body = kDashboardHtml};
  const HealthReport health = sources_.index->health().report();
  if (path == "/v1/health") return {.body = HealthJson(health)};
  if (path == "/metrics") {
    return {.later = [this, health, refused = request.refused_so_far]() -> HttpResponse {
      return {
          .content_type = "text/plain; version=0.0.4; charset=utf-8",
          .body = MetricsText(sources_.registry->Stats(), health, sources_.xds_stats(), refused)};
    }};
  }
  // Behind a load balancer it may be meant for another replica, whatever the state of this one.
  if (health.state == State::kStarting && path != "/v1/follow") {
    return JsonError(503, Cat("waiting for the first sync", health.last_error.ok() ? "" : ": ",
                              health.last_error.message()));
  }
  if (path == "/readyz") return stopping_ ? JsonError(503, "podregd is stopping") : Text("ok\n");
  return {.later = [this, request] {
    absl::StatusOr<HttpResponse> response = FromView(request);
    return response.ok() ? *std::move(response) : Error(response.status());
  }};
}

absl::StatusOr<HttpResponse> Routes::FromView(const HttpRequest& request) {
  using Json = absl::StatusOr<std::string>;
  const std::string& path = request.path;
  internal::IndexedRegistry& registry = *sources_.registry;
  if (path == "/v1/watch") {
    return request.query.contains("protocol") ? WatchAsReader(request) : Watch(request);
  }
  if (path == "/v1/follow") return ChangeKeys(request);
  if (path == "/v1/services") {
    return Cached(request, [&]() -> Json {
      PODREG_ASSIGN_OR_RETURN(const Target target, TargetOf(request));
      PODREG_ASSIGN_OR_RETURN(const auto services, registry.ListMatching(target));
      return ToJson(services);
    });
  }
  if (path.starts_with(kServicePrefix)) {
    return Cached(request, [&]() -> Json {
      const std::string name = path.substr(kServicePrefix.size());
      PODREG_ASSIGN_OR_RETURN(const Target target, TargetOf(request, name));
      PODREG_ASSIGN_OR_RETURN(const Snapshot snapshot, program::GetMatching(registry, target));
      return ToJson(Select(snapshot, target.filter));
    });
  }
  if (path == "/v1/routes")
    return Cached(request, [&] { return RoutesJson(*sources_.index, request); });
  if (path == "/v1/prometheus") {
    return Cached(request, [&]() -> Json {
      PODREG_ASSIGN_OR_RETURN(const bool running, Flag(request, "include_not_ready"));
      PODREG_ASSIGN_OR_RETURN(const Target target, TargetOf(request));
      const internal::Liveness wider{.include_not_ready = true, .include_cordoned = true};
      return ScrapeTargets(sources_.index->States(""), running ? wider : sources_.index->liveness(),
                           target.filter);
    });
  }
  if (path == "/v1/not-live") {
    return Cached(request, [&]() -> Json {
      PODREG_ASSIGN_OR_RETURN(std::vector<Explanation> explanations, registry.Explain(""));
      std::erase_if(explanations, [](const Explanation& explanation) { return explanation.live; });
      return ToJson(explanations, true);
    });
  }
  if (path == "/v1/explain") return Cached(request, [&] { return ExplainToReader(request); });
  return absl::NotFoundError("there is no route " + internal::Quote(path));
}

absl::StatusOr<HttpResponse> Routes::Cached(
    const HttpRequest& request, const std::function<absl::StatusOr<std::string>()>& json) {
  const auto build = [&]() -> absl::StatusOr<std::string> {
    PODREG_ASSIGN_OR_RETURN(std::string text, json());
    return std::move(text) + "\n";
  };
  PODREG_ASSIGN_OR_RETURN(const Answer answer,
                          answers_.Get(CacheKey(request), sources_.index->counters()->revision,
                                       request.arrived, build));
  return HttpResponse{.shared_body = answer.body, .etag = answer.etag};
}

absl::StatusOr<HttpResponse> Routes::Watch(const HttpRequest& request) {
  PODREG_ASSIGN_OR_RETURN(const bool replay, Flag(request, "replay"));
  PODREG_ASSIGN_OR_RETURN(const Target target, TargetOf(request, Parameter(request, "service")));
  // It refuses a name that no service can have.
  PODREG_RETURN_IF_ERROR(sources_.registry->WaitForSync(target.service, {}));
  return HttpResponse{.content_type = "text/event-stream",
                      .body = "retry: 1000\n\n",
                      .stream = StreamResults(sources_.index, target, replay, request.wake)};
}

absl::StatusOr<HttpResponse> Routes::WatchAsReader(const HttpRequest& request) {
  PODREG_ASSIGN_OR_RETURN(const internal::StreamScope scope, ScopeOf(request));
  const auto longest = internal::kLongestHeartbeat.count();
  auto seconds = longest;
  if (request.query.contains("heartbeat") &&
      (!absl::SimpleAtoi(Parameter(request, "heartbeat"), &seconds) || seconds < 1 ||
       seconds > longest)) {
    return Invalid("heartbeat takes 1 to ", longest, " seconds");
  }
  return HttpResponse{
      .content_type = "text/event-stream",
      .stream = readers_.Open(Keys(request, "keys"), scope, std::chrono::seconds(seconds),
                              request.wake, Parameter(request, "position"))};
}

absl::StatusOr<HttpResponse> Routes::ChangeKeys(const HttpRequest& request) {
  internal::KeyRequest keys{.stream = Parameter(request, "stream"),
                            .add = Keys(request, "add"),
                            .drop = Keys(request, "drop")};
  if (!absl::SimpleAtoi(Parameter(request, "serial"), &keys.serial) || keys.serial == 0) {
    return Invalid("serial takes a positive number");
  }
  PODREG_RETURN_IF_ERROR(readers_.ChangeKeys(keys));
  return HttpResponse{.body = "{}\n"};
}

// Explain(name) would list every pod, and no client may make podregd do that.
absl::StatusOr<std::string> Routes::ExplainToReader(const HttpRequest& request) const {
  PODREG_ASSIGN_OR_RETURN(const internal::StreamScope scope, ScopeOf(request));
  PODREG_ASSIGN_OR_RETURN(std::vector<Explanation> entries, sources_.registry->Explain(""));
  const std::string name = Parameter(request, "service");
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
}

absl::StatusOr<internal::StreamScope> Routes::ScopeOf(const HttpRequest& request) const {
  if (Parameter(request, "protocol") != internal::kStreamProtocol) {
    return Invalid("this podregd speaks only protocol=", internal::kStreamProtocol);
  }
  internal::StreamScope scope{.namespaces = Parameters(request, "namespace")};
  const std::vector<std::string>& served = sources_.namespaces;
  for (const std::string& name : scope.namespaces) {
    if (served.front() == kAllNamespaces || std::ranges::count(served, name) > 0) continue;
    return Invalid("it does not serve ",
                   name == kAllNamespaces ? "all namespaces" : "namespace " + internal::Quote(name),
                   ", but only ", absl::StrJoin(served, ", "), "; start it with -n or -A");
  }
  if (std::ranges::count(scope.namespaces, kAllNamespaces) > 0) scope.namespaces.clear();
  for (const std::string& name : Parameters(request, "dialect")) {
    PODREG_ASSIGN_OR_RETURN(const Dialect dialect, internal::ParseDialect(name));
    if (std::ranges::count(sources_.dialects, dialect) == 0) {
      return Invalid("it does not serve the ", name, " dialect; start it with --dialect ", name);
    }
    if (std::ranges::count(scope.dialects, dialect) == 0) scope.dialects.push_back(dialect);
  }
  if (scope.dialects.empty()) return Invalid("a reader must name a dialect");
  PODREG_ASSIGN_OR_RETURN(scope.include_not_ready, Flag(request, "include_not_ready"));
  PODREG_ASSIGN_OR_RETURN(scope.include_cordoned, Flag(request, "include_cordoned"));
  if (scope.include_cordoned) return Invalid("it does not serve cordoned entries to readers");
  const bool serves_not_ready = sources_.index->liveness().include_not_ready;
  if (scope.include_not_ready == serves_not_ready) return scope;
  return Invalid("it ", serves_not_ready ? "serves" : "does not serve",
                 " pods that are not Ready; --include-not-ready must be the same for it and its "
                 "readers");
}

}  // namespace podreg::daemon

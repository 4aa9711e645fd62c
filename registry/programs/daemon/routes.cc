#include "registry/programs/daemon/routes.h"

#include "absl/time/time.h"
#include "client/base/json.h"
#include "client/base/status.h"
#include "dashboard_html.h"
#include "registry/programs/common/filtered.h"
#include "registry/programs/common/json_output.h"
#include "registry/programs/daemon/prometheus.h"

namespace podreg::daemon {
namespace {

using internal::Cat;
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

HttpResponse Json(const std::string& json) { return {.body = json + "\n"}; }

// Of several, the last counts.
std::string Parameter(const HttpRequest& request, const std::string& name) {
  const auto [first, end] = request.query.equal_range(name);
  return first == end ? "" : std::prev(end)->second;
}

absl::StatusOr<bool> Flag(const HttpRequest& request, const std::string& name) {
  const std::string value = Parameter(request, name);
  if (value.empty() || value == "true" || value == "false") return value == "true";
  return internal::Invalid(name, " takes true or false");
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

// Server-sent events. JSON holds no line break, so no annotation can start an event of its own.
class EventStream {
 public:
  EventStream(Watcher watcher, bool replaying)
      : watcher_(std::make_shared<Watcher>(std::move(watcher))), replaying_(replaying) {}

  std::optional<std::string> operator()() {
    constexpr size_t kChunkBytes = 16384;
    std::string chunk;
    while (chunk.size() < kChunkBytes) {
      const bool may_wait = chunk.empty() && !replaying_;
      const auto result = watcher_->Next(may_wait ? After(std::chrono::seconds(1)) : Deadline());
      if (!result.ok()) {
        if (std::exchange(replaying_, false)) chunk += "event: replayed\ndata: {}\n\n";
        break;
      }
      chunk += Cat("data: ", ToJson(*result), "\n\n");
    }
    // Only a write finds out that the client has gone.
    return chunk.empty() ? ":\n\n" : chunk;
  }

 private:
  std::shared_ptr<Watcher> watcher_;
  bool replaying_;
};

absl::StatusOr<HttpResponse> Watch(Registry& registry, const HttpRequest& request) {
  PODREG_ASSIGN_OR_RETURN(const bool replay, Flag(request, "replay"));
  PODREG_ASSIGN_OR_RETURN(const Target target, TargetOf(request, Parameter(request, "service")));
  PODREG_ASSIGN_OR_RETURN(Watcher watcher, program::WatchMatching(registry, target, replay));
  return HttpResponse{.content_type = "text/event-stream",
                      .body = "retry: 1000\n\n",
                      .stream = EventStream(std::move(watcher), replay)};
}

absl::StatusOr<std::vector<Service>> List(Registry& registry, const HttpRequest& request) {
  PODREG_ASSIGN_OR_RETURN(const Target target, TargetOf(request));
  return program::ListMatching(registry, target);
}

absl::StatusOr<HttpResponse> RouteToView(const Sources& sources, const HttpRequest& request) {
  const std::string& path = request.path;
  if (path == "/readyz") return Text("ok\n");
  if (path == "/v1/watch") return Watch(sources.live, request);
  if (path == "/v1/services") {
    PODREG_ASSIGN_OR_RETURN(const auto services, List(sources.live, request));
    return Json(ToJson(services));
  }
  if (path.starts_with(kServicePrefix)) {
    const std::string name = path.substr(kServicePrefix.size());
    PODREG_ASSIGN_OR_RETURN(const Target target, TargetOf(request, name));
    PODREG_ASSIGN_OR_RETURN(const Snapshot snapshot, program::GetMatching(sources.live, target));
    return Json(ToJson(Select(snapshot, target.filter)));
  }
  if (path == "/v1/prometheus") {
    PODREG_ASSIGN_OR_RETURN(const bool not_ready, Flag(request, "include_not_ready"));
    Registry& registry = not_ready ? sources.running : sources.live;
    PODREG_ASSIGN_OR_RETURN(const auto services, List(registry, request));
    return Json(ScrapeTargets(services));
  }
  if (path == "/v1/not-live") {
    PODREG_ASSIGN_OR_RETURN(std::vector<Explanation> explanations, sources.live.Explain(""));
    std::erase_if(explanations, [](const Explanation& explanation) { return explanation.live; });
    return Json(ToJson(explanations, true));
  }
  return absl::NotFoundError("there is no route " + internal::Quote(path));
}

}  // namespace

HttpResponse Route(const Sources& sources, const HttpRequest& request) {
  const std::string& path = request.path;
  if (path == "/healthz") return Text("ok\n");
  if (path == "/") return {.content_type = "text/html; charset=utf-8", .body = kDashboardHtml};
  const HealthReport health = sources.live.Health();
  if (path == "/v1/health") return {.body = HealthJson(health)};
  if (path == "/metrics") {
    return {.content_type = "text/plain; version=0.0.4; charset=utf-8",
            .body = MetricsText(sources.live.Stats(), health, sources.xds_stats())};
  }
  if (health.state != State::kStarting) {
    absl::StatusOr<HttpResponse> response = RouteToView(sources, request);
    return response.ok() ? *std::move(response) : Error(response.status());
  }
  return JsonError(503, Cat("waiting for the first sync", health.last_error.ok() ? "" : ": ",
                            health.last_error.message()));
}

}  // namespace podreg::daemon

#include "registry/programs/daemon/routes.h"

#include "absl/time/time.h"
#include "client/base/json.h"
#include "client/base/strings.h"
#include "dashboard_html.h"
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

template <typename T, typename Format>
HttpResponse Respond(const absl::StatusOr<T>& result, Format format) {
  return result.ok() ? HttpResponse{.body = format(*result) + "\n"} : Error(result.status());
}

std::string Parameter(const HttpRequest& request, const std::string& name) {
  const auto found = request.query.find(name);
  return found == request.query.end() ? "" : found->second;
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

HttpResponse Watch(Registry& registry, const HttpRequest& request) {
  const std::string replay = Parameter(request, "replay");
  if (!replay.empty() && replay != "true" && replay != "false") {
    return JsonError(400, "replay takes true or false");
  }
  const WatchOptions options{.service = Parameter(request, "service"), .replay = replay == "true"};
  absl::StatusOr<Watcher> watcher = registry.Watch(options);
  if (!watcher.ok()) return Error(watcher.status());
  return {.content_type = "text/event-stream",
          .body = "retry: 1000\n\n",
          .stream = EventStream(*std::move(watcher), options.replay)};
}

HttpResponse RouteToView(Registry& registry, const HttpRequest& request) {
  const std::string& path = request.path;
  if (path == "/readyz") return Text("ok\n");
  if (path == "/v1/watch") return Watch(registry, request);
  if (path == "/v1/services") {
    return Respond(registry.ListServices(), [](const auto& services) { return ToJson(services); });
  }
  if (path.starts_with(kServicePrefix)) {
    return Respond(registry.GetService(path.substr(kServicePrefix.size())),
                   [](const Snapshot& snapshot) { return ToJson(snapshot.versions()); });
  }
  if (path == "/v1/prometheus") {
    return Respond(registry.ListServices(), ScrapeTargets);
  }
  if (path == "/v1/not-live") {
    return Respond(registry.Explain(""), [](std::vector<Explanation> explanations) {
      std::erase_if(explanations, [](const Explanation& explanation) { return explanation.live; });
      return ToJson(explanations, true);
    });
  }
  return JsonError(404, "there is no route " + internal::Quote(path));
}

}  // namespace

HttpResponse Route(Registry& registry, const std::function<XdsStats()>& xds_stats,
                   const HttpRequest& request) {
  const std::string& path = request.path;
  if (path == "/healthz") return Text("ok\n");
  if (path == "/") return {.content_type = "text/html; charset=utf-8", .body = kDashboardHtml};
  const HealthReport health = registry.Health();
  if (path == "/v1/health") return {.body = HealthJson(health)};
  if (path == "/metrics") {
    return {.content_type = "text/plain; version=0.0.4; charset=utf-8",
            .body = MetricsText(registry.Stats(), health, xds_stats())};
  }
  if (health.state != State::kStarting) return RouteToView(registry, request);
  return JsonError(503, Cat("waiting for the first sync", health.last_error.ok() ? "" : ": ",
                            health.last_error.message()));
}

}  // namespace podreg::daemon

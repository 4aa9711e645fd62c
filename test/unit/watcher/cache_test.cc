// The list-then-watch loop: its decisions, and what a real API server cannot be made to send.
#include <future>

#include "client/base/status.h"
#include "podreg/registry/follow.h"
#include "podreg/watcher/deployments.h"
#include "podreg/watcher/informer.h"
#include "test/support/sockets.h"
#include "test/support/testing.h"
#include "watcher/cache/backoff.h"
#include "watcher/cache/next_step.h"

namespace podreg::test {
namespace {

std::string Pod(const std::string& name, int version) {
  return Cat(
      R"({"metadata":{"namespace":"default","name":")", name, R"(","uid":"u","resourceVersion":")",
      version, R"(","labels":{"micro.mu/type":"service","micro.mu/selector-s":"service"},)",
      R"("annotations":{"micro.mu/service-s":"{\"name\":\"s\",\"version\":\"é\",\"nodes\":[{\"id\":\")",
      name, R"(\",\"address\":\"h:1\"}]}"}},"status":{"phase":"Running",)",
      R"("conditions":[{"type":"Ready","status":"True"}]}})");
}

std::string PodList(int version, const std::string& items) {
  return Cat(R"({"metadata":{"resourceVersion":")", version, R"("},"items":[)", items, "]}");
}

std::string Added(const std::string& pod) {
  return Cat(R"({"type":"ADDED","object":)", pod, "}\n");
}

std::shared_ptr<Registry> Open(const ScriptedServer& server,
                               std::shared_ptr<const Clock> clock = RealClock()) {
  return Must(OpenRegistry("kubernetes", {.connection = {.server = server.url(),
                                                         .min_retry_delay = 4ms,
                                                         .max_retry_delay = 64ms,
                                                         .clock = std::move(clock)}}));
}

const Lines kBoth{"s@é a=h:1", "s@é b=h:1"};

TEST_CASE("the step after a watch follows from its outcome") {
  using enum internal::Step;
  const absl::Status ok;
  const absl::Status broken = absl::UnavailableError("");
  const absl::Status expired = absl::OutOfRangeError("");
  absl::Status throttled = absl::ResourceExhaustedError("");
  internal::SetRetryAfter(throttled, 1s);
  struct Row {
    const char* name;
    // Status, opened, advanced, lasted, relist requested.
    internal::WatchOutcome outcome;
    // Any worked, stalls.
    internal::WatchHistory before;
    // Step, failed, worked, resets the backoff, history.
    internal::NextStep next;
  };
  // clang-format off
  for (const Row& row : std::vector<Row>{
      {"ends on time",        {ok, true, true, 30s},       {false, 1}, {kProbe,  false, true,  true,  {true, 0}}},
      {"ends early",          {ok, true, true, 4s},        {},         {kProbe,  false, true,  false, {true, 0}}},
      {"ends in silence",     {ok, true, false, 1s},       {false, 1}, {kVerify, false, true,  false, {true, 0}}},
      {"ends at once",        {ok, true, false, 999ms},    {},         {kVerify, true,  false, false, {false, 1}}},
      {"ends at once again",  {ok, true, false, 0s},       {false, 1}, {kList,   true,  false, false, {false, 2}}},
      {"breaks",              {broken, true, true, 0s},    {true, 1},  {kVerify, true,  true,  false, {true, 1}}},
      {"breaks in one place", {broken, true, false, 5s},   {true, 1},  {kList,   true,  true,  true,  {true, 2}}},
      {"is unreachable",      {broken, false, false, 30s}, {true, 0},  {kList,   true,  false, false, {true, 0}}},
      {"has expired",         {expired, true, false, 0s},  {true, 0},  {kList,   false, false, false, {true, 0}}},
      {"expires off a list",  {expired, true, false, 0s},  {},         {kList,   true,  false, false, {}}},
      {"is throttled",        {throttled, false},          {true, 1},  {kVerify, true,  false, false, {true, 1}}},
      {"is unreadable", {absl::DataLossError(""), true, true}, {},     {kList,   true,  true,  false, {true, 0}}},
      {"is too large",  {absl::ResourceExhaustedError(""), true}, {},  {kList,   true,  false, false, {}}},
      {"is told to relist", {absl::CancelledError(""), true, false, 0s, true}, {}, {kProbe, false, false, false, {}}}}) {
    // clang-format on
    INFO(row.name);
    const internal::NextStep next = internal::AfterWatch(row.outcome, row.before);
    CHECK(std::tie(next.step, next.failed, next.worked, next.resets_backoff, next.history) ==
          std::tie(row.next.step, row.next.failed, row.next.worked, row.next.resets_backoff,
                   row.next.history));
  }
}

TEST_CASE("a stream that is cut in mid-event resumes from the last whole one") {
  const bool clean_end = GENERATE(false, true);
  const ScriptedServer server([&](const Exchange& exchange) {
    if (!exchange.IsWatch())
      return exchange.Reply(200, PodList(Contains(exchange.head, "limit=1&") ? 3 : 1, ""));
    exchange.Begin();
    const std::string second = Added(Pod("b", 3));
    if (Contains(exchange.head, "resourceVersion=1&")) {
      exchange.Chunk(Added(Pod("a", 2)) + second.substr(0, second.find("é") + 1));
      if (clean_end) exchange.End();
    } else if (Contains(exchange.head, "resourceVersion=2&")) {
      for (const char byte : second) exchange.Chunk({&byte, 1});
      exchange.Hang();
    }
  });
  const auto registry = Open(server);
  CHECK(Eventually([&] { return Resolve(*registry, "s") == kBoth; }));
  CHECK(registry->Stats().relists == 0);
  CHECK(registry->Health().synced());
}

TEST_CASE(
    "a server that is behind the last version, or sends an unreadable event, is listed again") {
  const std::string damage = GENERATE("", "{\"type\":\"ADDED\",\"object\":{]}");
  std::atomic<bool> broken = false;
  const ScriptedServer server([&](const Exchange& exchange) {
    if (!exchange.IsWatch()) {
      return exchange.Reply(
          200, broken ? PodList(damage.empty() ? 5 : 101, Pod("a", 4) + "," + Pod("b", 5))
                      : PodList(100, Pod("gone", 100)));
    }
    exchange.Begin();
    if (broken.exchange(true)) return exchange.Hang();
    if (!damage.empty()) exchange.Chunk(damage);
  });
  const auto registry = Open(server);
  CHECK(Eventually([&] { return Resolve(*registry, "s") == kBoth; }));
}

TEST_CASE("a watch that breaks at one version every time, or is silently ahead, is listed again") {
  const bool silent = GENERATE(false, true);
  const auto clock = std::make_shared<ManualClock>();
  std::atomic<bool> watched = false;
  const ScriptedServer server([&](const Exchange& exchange) {
    if (!exchange.IsWatch()) {
      return exchange.Reply(200, watched
                                     ? PodList(silent ? 20 : 901, Pod("a", 4) + "," + Pod("b", 5))
                                     : PodList(900, ""));
    }
    watched = true;
    exchange.Begin();
    if (!Contains(exchange.head, "resourceVersion=900&")) return exchange.Hang();
    if (silent) clock->Advance(30s);
    if (!silent) exchange.Chunk(R"({"type":"ERROR","object":{"code":500}})");
    exchange.End();
  });
  const auto registry = Open(server, clock);
  CHECK(Eventually([&] {
    clock->Advance(64ms);
    return Resolve(*registry, "s") == kBoth;
  }));
}

TEST_CASE("a server whose watches go on while its reads fail is left for another connection") {
  // 0 is no answer at all.
  const int code = GENERATE(0, 500, 429);
  std::atomic<int> connections = 0;
  const TcpServer balancer([&](int fd) {
    const bool sick = ++connections == 1;
    const auto reply = [&](int status, const std::string& body) {
      SendAll(fd, Cat("HTTP/1.1 ", status, " X\r\nContent-Type: application/json\r\n",
                      "Content-Length: ", body.size(), "\r\n\r\n", body));
    };
    for (int version = 1;; ++version) {
      const Exchange exchange{.fd = fd, .head = ReadUntil(fd, "\r\n\r\n")};
      if (exchange.head.empty()) return;
      if (exchange.IsWatch() && sick) {
        reply(200, Cat(R"({"type":"BOOKMARK","object":{"metadata":{"resourceVersion":")", version,
                       "\"}}}\n"));
      } else if (exchange.IsWatch()) {
        exchange.Begin();
      } else if (!sick || version == 1) {
        reply(200, sick ? PodList(1, Pod("a", 1)) : PodList(1, Pod("a", 1) + "," + Pod("b", 1)));
      } else if (code != 0) {
        reply(code, "{}");
      }
    }
  });
  const auto clock = std::make_shared<ManualClock>();
  const auto registry =
      Must(OpenRegistry("kubernetes", {.connection = {.server = Cat("127.0.0.1:", balancer.port()),
                                                      .request_timeout = 24h,
                                                      .frozen_server_timeout = 3s,
                                                      .clock = clock}}));
  CHECK(Eventually([&] {
    clock->Advance(15s);
    return Resolve(*registry, "s") == kBoth;
  }));
  CHECK(registry->Stats().errors > 0);
}

TEST_CASE("the current version costs one key, where the server allows that") {
  const int code = GENERATE(200, 400, 403);
  const ScriptedServer server([&](const Exchange& exchange) {
    exchange.Reply(Contains(exchange.head, "metadata.name") ? code : 200, PodList(7, ""));
  });
  const Query query{.resource = Resource::Pods(),
                    .namespace_name = kAllNamespaces,
                    .label_selector = "a",
                    .field_selector = "b=c"};
  CHECK(Must(Must(Connect({.server = server.url()}))->CurrentVersion(query)) == "7");
  CHECK(server.requests().at(0).starts_with(
      "GET /api/v1/namespaces/default/pods?limit=1&labelSelector=a&"
      "fieldSelector=b%3Dc%2Cmetadata.name%3Dpodreg-probe "));
  CHECK(server.requests().size() == (code == 200 ? 1 : 2));
}

TEST_CASE("a view that can be listed but not watched stays stale") {
  const ScriptedServer server([](const Exchange& exchange) {
    exchange.IsWatch() ? exchange.Reply(403, "no") : exchange.Reply(200, PodList(1, Pod("a", 1)));
  });
  const LogCapture log;
  const auto registry = Open(server);
  REQUIRE(registry->GetService("s").ok());
  REQUIRE(Eventually([&] { return registry->Stats().errors > 0; }));
  const HealthReport first = registry->Health();
  REQUIRE(Eventually([&] { return registry->Stats().relists > 3; }));
  CHECK(Fails(first.last_error, Code::kPermissionDenied, "needs \"watch\""));
  CHECK(registry->Health().since == first.since);
  CHECK(log.Count("in sync again") == 0);
}

TEST_CASE("a proxy's 400 or 404 ends nothing and deletes nothing") {
  const int code = GENERATE(400, 404);
  std::atomic<bool> broken = true;
  const ScriptedServer server([&](const Exchange& exchange) {
    broken ? exchange.Reply(code, "no", "text/plain")
           : exchange.Reply(200, exchange.IsWatch() ? "" : PodList(1, Pod("a", 1)));
  });
  const auto registry = Open(server);
  std::atomic<int> calls = 0;
  const Subscription following = Must(Follow(registry, "s", [&](const auto&) { ++calls; }));
  CHECK(Fails(following.WaitForSync(Soon()), Code::kFailedPrecondition));
  CHECK(calls == 0);
  broken = false;
  CHECK(Eventually([&] { return calls == 1; }));

  const auto client =
      Must(Connect({.server = server.url(), .min_retry_delay = 1ms, .max_retry_delay = 2ms}));
  const DeploymentCache cache = Must(DeploymentCache::Open(client));
  const LogCapture log;
  broken = true;
  const size_t before = server.requests().size();
  REQUIRE(Eventually([&] { return server.requests().size() > before + 100; }));
  // Like failures are logged only now and then.
  CHECK(log.Count("cannot list deployments") < 20);
  CHECK(cache.Get("a").ok());
}

TEST_CASE("a watch that is closed at once every time backs off and never spins") {
  const std::string event =
      GENERATE("", R"({"type":"ERROR","object":{"code":410}})",
               R"({"type":"BOOKMARK","object":{"metadata":{"resourceVersion":"1"}}})");
  const ScriptedServer server([&](const Exchange& exchange) {
    exchange.Reply(200, exchange.IsWatch() ? event : PodList(1, Pod("a", 1)));
  });
  const auto clock = std::make_shared<ManualClock>();
  const auto client = Must(Connect({.server = server.url(), .clock = clock}));
  const Subscription subscription = Must(Inform(client, {.resource = Resource::Pods()}, {}));
  size_t requests = 0;
  for (const Duration ceiling : {500ms, 1000ms, 2000ms, 4000ms, 8000ms, 15000ms, 15000ms}) {
    const Duration delay = clock->AwaitSleeper();
    CHECK(delay >= ceiling / 2);
    CHECK(delay <= ceiling);
    CHECK(server.requests().size() == (requests += 2));
    CHECK(subscription.health().state == HealthReport::State::kStale);
    clock->Advance(delay);
  }
}

TEST_CASE("a watch waits for as long as Retry-After says") {
  const ScriptedServer server([](const Exchange& exchange) {
    if (!exchange.IsWatch()) return exchange.Reply(200, PodList(1, ""));
    exchange.Reply(429, "Too many requests", "text/plain", "Retry-After: 42\r\n");
  });
  const auto clock = std::make_shared<ManualClock>();
  const auto client = Must(Connect({.server = server.url(), .clock = clock}));
  const Subscription subscription = Must(Inform(client, {.resource = Resource::Pods()}, {}));
  CHECK(clock->AwaitSleeper() == 42s);
}

TEST_CASE("a bad answer is an error with its cause, and never an empty view") {
  const auto [code, type, body, expected, cause] = GENERATE(
      std::tuple(502, "text/html", "<html><title>Bad Gateway</title>", Code::kUnavailable,
                 "\"Bad Gateway\" (HTTP 502)"),
      std::tuple(200, "text/html", "<html>Sign in</html>", Code::kUnavailable, "proxy"),
      std::tuple(200, "application/json", "{}", Code::kDataLoss, "not a list"),
      std::tuple(200, "application/json", "", Code::kUnavailable, "cut short"),
      std::tuple(500, "application/json", R"({"message":"etcd is sad"})", Code::kInternal,
                 "etcd is sad"),
      std::tuple(503, "text/plain", "", Code::kUnavailable, "HTTP 503"),
      std::tuple(404, "text/plain", "404 page not found", Code::kFailedPrecondition, "HTTP 404"),
      std::tuple(302, "text/plain", "", Code::kFailedPrecondition, "not followed"));
  const ScriptedServer elsewhere([](const Exchange&) {});
  std::atomic<int> phase = 0;
  const ScriptedServer server([&, code = code, type = type, body = body](const Exchange& exchange) {
    const int now = phase;
    if (now % 2 == 0)
      return exchange.Reply(code, body, type, "Location: " + elsewhere.url() + "\r\n");
    if (!exchange.IsWatch())
      return exchange.Reply(200, PodList(now, Pod("a", 1) + (now > 1 ? "," + Pod("b", 3) : "")));
    exchange.Begin();
    if (Contains(exchange.head, "resourceVersion=1&") && now > 1)
      exchange.Chunk(Added(Pod("b", 3)));
    now > 1 ? exchange.Hang() : static_cast<void>(Eventually([&] { return phase != now; }));
  });
  const auto registry = Open(server);
  CHECK(Fails(registry->GetService("s"), expected, cause));
  CHECK(registry->Health().state == HealthReport::State::kStarting);
  ++phase;
  REQUIRE(Eventually([&] { return registry->GetService("s").ok(); }));
  const Watcher watch = Must(registry->Watch({.service = "s"}));
  const uint64_t errors = registry->Stats().errors;
  ++phase;
  REQUIRE(Eventually([&] { return registry->Stats().errors > errors + 3; }));
  CHECK(Resolve(*registry, "s") == Lines{kBoth[0]});
  ++phase;
  CHECK(NextLine(watch) == "create s@é b=h:1");
  CHECK(Resolve(*registry, "s") == kBoth);
  CHECK(elsewhere.requests().empty());
}

TEST_CASE("a server that never answers holds up neither a deadline nor a stop") {
  const ScriptedServer server([](const Exchange& exchange) { exchange.Hang(); });
  const auto client = Must(Connect({.server = server.url(), .request_timeout = 24h}));
  CHECK(Fails(client->List({.resource = Resource::Pods()}, {.deadline = After(20ms)}),
              Code::kDeadlineExceeded, "did not answer in time"));
  const auto registry = Must(OpenRegistry("kubernetes", {.client = client, .timeout = 24h}));
  std::stop_source stop;
  auto code = std::async(std::launch::async, [&] {
    return registry->Watch({.stop = stop.get_token()}).status().code();
  });
  Await("the list", [&] {
    return Contains(server.requests().empty() ? "" : server.requests().back(), "labelSelector");
  });
  stop.request_stop();
  CHECK(code.get() == Code::kCancelled);
}

TEST_CASE("credentials are not sent over plain HTTP") {
  const ScriptedServer server(
      [](const Exchange& exchange) { exchange.Reply(200, PodList(1, "")); });
  const TempDir dir;
  const std::string path = dir.Write(
      "config", Cat("current-context: c\ncontexts: [{name: c, context: {cluster: k, user: u}}]\n",
                    "clusters: [{name: k, cluster: {server: '", server.url(), "/prefix/'}}]\n",
                    "users: [{name: u, user: {token: SECRET}}]\n"));
  Must(Must(Connect({.kubeconfig = path}))->List({.resource = Resource::Pods()}, {}));
  CHECK(
      server.requests().at(0).starts_with("GET /prefix/api/v1/namespaces/default/pods?limit=500 "));
  CHECK_FALSE(Contains(server.requests().at(0), "SECRET"));
}

TEST_CASE("a page past the limit is refused", "[slow]") {
  const ScriptedServer server([](const Exchange& exchange) {
    exchange.Begin();
    const std::string blanks(size_t{1} << 20U, ' ');
    for (int mib = 0; mib < 1100 && exchange.Chunk(blanks); ++mib) {
    }
  });
  CHECK(Fails(Must(Connect({.server = server.url(), .request_timeout = 10min}))
                  ->List({.resource = Resource::Pods()}, {}),
              Code::kResourceExhausted, "limit of 1024 MiB"));
}

TEST_CASE("a server that cannot be reached is tried more often than one that fails") {
  absl::Status unreached = absl::UnavailableError("refused");
  internal::MarkUnreached(unreached);
  internal::Backoff backoff({});
  for (int i = 0; i < 9; ++i) backoff.Next(absl::UnavailableError("HTTP 500"));
  CHECK(backoff.Next(absl::UnavailableError("HTTP 500")) > 7s);
  for (int i = 0; i < 9; ++i) CHECK(backoff.Next(internal::Annotate(unreached, "list")) <= 2s);
}

}  // namespace
}  // namespace podreg::test

// A registry that reads through podregd: against its routes in this process, and against a script
// for what podregd cannot be made to send.
#include <future>

#include "podreg/registry/memory.h"
#include "registry/programs/daemon/routes.h"
#include "registry/remote/mirror.h"
#include "test/support/sockets.h"
#include "test/unit/registry/read_model.h"

namespace podreg::test {
namespace {

using State = HealthReport::State;

RegistryOptions Through(const std::string& url) {
  return {.connection = {.min_retry_delay = 5ms, .max_retry_delay = 20ms}, .daemon = url};
}

struct InProcessDaemon {
  explicit InProcessDaemon(daemon::Sources sources) : routes(std::move(sources)) {}

  RegistryOptions Options() const { return Through(Cat("http://127.0.0.1:", server->port())); }

  daemon::Routes routes;
  // What each stream was asked for.
  Recorder<std::string> keys;
  std::unique_ptr<daemon::HttpServer> server =
      Must(daemon::HttpServer::Start("127.0.0.1:0", {}, [this](const daemon::HttpRequest& request) {
        if (request.query.contains("keys")) keys.Add(request.query.find("keys")->second);
        return routes.Handle(request);
      }));
};

Service Named(const std::string& name, const std::string& id = "n") {
  return {.name = name, .nodes = {{.id = id, .address = "h:1", .pod = id, .namespace_name = "ns"}}};
}

struct Reading {
  MemoryCluster pods;
  std::shared_ptr<Registry> writer = Must(pods.AddPod("a"));
  InProcessDaemon podregd{{.live = writer, .namespaces = {"default", "other"}}};

  std::shared_ptr<Registry> Open() const {
    return Must(OpenRegistry("kubernetes", podregd.Options()));
  }
};

TEST_CASE("through podregd too, results and lookups agree with the model", "[model]") {
  const model::Detour detour = [](const std::shared_ptr<internal::PodAccess>& pods) {
    const auto open = [&](std::vector<Dialect> dialects) {
      return Must(
          internal::MakePodRegistry(pods, {.dialects = std::move(dialects), .single_view = true}));
    };
    const std::vector both(model::kDialects.begin(), model::kDialects.end());
    const auto podregd = std::make_shared<InProcessDaemon>(daemon::Sources{
        .live = open(both), .dialects = {{both[0], open({both[0]})}, {both[1], open({both[1]})}}});
    RegistryOptions options = podregd->Options();
    options.dialects = both;
    const auto owned =
        std::make_shared<std::pair<std::shared_ptr<void>, std::shared_ptr<Registry>>>(
            podregd, Must(OpenRegistry("kubernetes", options)));
    return std::shared_ptr<Registry>(owned, owned->second.get());
  };
  const std::string disagreement = model::FindDisagreement(model::Sabotage::kNone, 40, detour);
  INFO(disagreement);
  CHECK(disagreement.empty());
  CHECK(
      Contains(model::FindDisagreement(model::Sabotage::kHighestWins, 40, detour), "Falsifiable"));
}

TEST_CASE_METHOD(Reading, "a reader gets only its names, and a new one disturbs no other",
                 "[http]") {
  Must(writer->RegisterAll({Named("one"), Named("two")}));
  const auto reader = Open();
  const Watcher one = Must(reader->Watch({.service = "one"}));
  const Snapshot before = Must(reader->GetService("one"));
  CHECK(Resolve(*reader, "two") == Lines{"two@ n=h:1"});
  CHECK(podregd.keys.all() == Lines{"one", "one,two"});
  CHECK(before.IsCurrent());
  Must(writer->Register(Named("three")));
  Must(writer->Deregister({.name = "one"}));
  CHECK(NextLine(one) == "delete one@ n=h:1");
  CHECK(reader->Stats().events == 1);
  CHECK(reader->Stats().errors == 0);
}

TEST_CASE_METHOD(Reading, "names that come in a burst all sync, and idle ones are given up",
                 "[http]") {
  constexpr int kNames = 80;
  for (int i = 0; i < kNames; ++i) Must(writer->Register(Named(Cat("s", i))));
  const auto clock = std::make_shared<ManualClock>();
  RegistryOptions options = podregd.Options();
  options.connection.clock = clock;
  const auto reader = Must(OpenRegistry("kubernetes", options));
  const Watcher kept = Must(reader->Watch({.service = "s0"}));
  std::vector<std::future<bool>> lookups;
  lookups.reserve(kNames);
  for (int i = 0; i < kNames; ++i) {
    lookups.push_back(
        std::async(std::launch::async, [&, i] { return reader->GetService(Cat("s", i)).ok(); }));
  }
  CHECK(std::ranges::all_of(lookups, [](auto& lookup) { return lookup.get(); }));
  CHECK(std::ranges::count(podregd.keys.all().back(), ',') == kNames - 1);
  CHECK(Eventually([&] {
    clock->Advance(options.idle_timeout);
    return podregd.keys.EndsWith("s0");
  }));
  CHECK(reader->Stats().errors == 0);
}

TEST_CASE_METHOD(Reading, "what podregd does not serve is an error, and never an empty view",
                 "[http]") {
  const auto refused = [&](RegistryOptions options, std::string_view cause) {
    options.daemon = podregd.Options().daemon;
    const auto reader = Must(OpenRegistry("kubernetes", options));
    CHECK(Fails(reader->Explain("s"), Code::kFailedPrecondition, cause));
    return Fails(reader->GetService("s"), Code::kFailedPrecondition, cause);
  };
  CHECK(
      refused({.namespaces = {"default", "shop"}}, "namespace \"shop\", but only default, other"));
  CHECK(refused({.namespaces = {kAllNamespaces}}, "does not serve all namespaces"));
  CHECK(refused({.dialects = {Dialect::kGoMicro}}, "start it with --dialect go.micro"));
  CHECK(refused({.include_not_ready = true}, "--include-not-ready"));
  CHECK(refused({.include_cordoned = true}, "cordoned"));
  CHECK(
      Fails(OpenRegistry("kubernetes", {.daemon = "ftp://x"}), Code::kInvalidArgument, "--daemon"));
}

TEST_CASE_METHOD(Reading, "a reader takes its pod's namespace, and needs credentials only to write",
                 "[http]") {
  Must(writer->Register(Named("s")));
  const ScopedEnv url("PODREG_DAEMON", podregd.Options().daemon);
  const auto outside = Must(OpenRegistry("kubernetes"));
  CHECK(Resolve(*outside, "s") == Lines{"s@ n=h:1"});
  CHECK(Fails(outside->Register(Named("s")), Code::kInvalidArgument, "no cluster is configured"));

  const TempDir account;
  const ScopedEnv in_pod("KUBERNETES_SERVICE_HOST", "127.0.0.1");
  const RegistryOptions options{.connection = {.service_account_dir = account.path()}};
  CHECK(Fails(OpenRegistry("kubernetes", options), Code::kInvalidArgument, "set POD_NAMESPACE"));
  account.Write("namespace", "other\n");
  CHECK(Fails(Must(OpenRegistry("kubernetes", options))->GetService("s"), Code::kNotFound,
              "in namespace other"));
}

TEST_CASE_METHOD(Reading, "a reader that falls too far behind gets a replay for its backlog",
                 "[http]") {
  daemon::Hub hub({{Dialect::kMicroMu, writer}});
  const internal::StreamScope scope{.dialects = {Dialect::kMicroMu}};
  const auto drain = [](const daemon::Hub::Stream& stream) {
    std::string all;
    for (std::string part; !(part = stream()).empty();) all += part;
    return all;
  };
  const daemon::Hub::Stream slow = Must(hub.Open({}, scope, [] {}));
  const daemon::Hub::Stream quick = Must(hub.Open({}, scope, [] {}));
  std::string seen = drain(slow);
  Service service = Named("s");
  for (size_t i = 0; i < daemon::kMaxBacklogBytes / 200000 + 2; ++i) {
    service.metadata["k"] = Cat("round", i, std::string(200000, 'x'));
    Must(writer->Register(service));
    Await("the change", [&] { return Contains(drain(quick), Cat("round", i)); });
  }
  const std::string rest = drain(slow);
  CHECK(rest.starts_with(internal::kReplayEvent));
  CHECK(rest.size() < 300000);

  internal::NodeIndex index;
  internal::Mirror mirror(std::make_shared<internal::Counters>());
  internal::Mirror::Follower follower{.name = "", .index = index};
  mirror.Add(follower);
  mirror.Begin({});
  Must(mirror.Feed(seen + rest));
  CHECK(index.List() == Must(writer->ListServices()));
}

std::string Puts(const Lines& ids) {
  std::string events;
  for (const std::string& id : ids)
    events += internal::NodesEvent(Action::kCreate, Dialect::kMicroMu, Named("s", id));
  return events;
}

std::string Start(const std::string& instance = "one") {
  return Cat(internal::HelloEvent(instance), internal::kReplayEvent);
}

std::string Replayed(State state = State::kSynced) {
  return Cat(internal::HealthEvent({.state = state,
                                    .since = std::chrono::system_clock::now() - 1h,
                                    .last_error = absl::UnavailableError("no API server")}),
             internal::kReplayedEvent);
}

// Each request gets the next reply, and waits until there is one.
struct Scripted {
  using Reply = std::function<void(const Exchange&)>;

  static Reply Stream(const std::string& bytes, bool stays_open = false) {
    return [=](const Exchange& exchange) {
      exchange.Begin("text/event-stream");
      exchange.Chunk(bytes);
      if (stays_open) exchange.Hang();
    };
  }

  std::shared_ptr<Registry> Open(Duration frozen_server_timeout = 45s) const {
    RegistryOptions options = Through(server.url());
    options.connection.frozen_server_timeout = frozen_server_timeout;
    return Must(OpenRegistry("kubernetes", options));
  }

  Scripted() = default;
  Scripted(const Scripted&) = delete;
  Scripted& operator=(const Scripted&) = delete;
  ~Scripted() { ended = true; }

  Recorder<Reply> replies;
  std::atomic<size_t> served = 0;
  std::atomic<bool> ended = false;
  ScriptedServer server{[this](const Exchange& exchange) {
    const size_t turn = served++;
    if (Eventually([&] { return ended || replies.all().size() > turn; }) && !ended) {
      replies.all()[turn](exchange);
    }
  }};
};

TEST_CASE_METHOD(Scripted, "no broken answer invents a delete, and each says what it was",
                 "[http]") {
  replies.Add(Stream(Start() + Puts({"a", "b"}) + Replayed()));
  const auto reader = Open();
  const Watcher watch = Must(reader->Watch({.service = "s"}));
  const auto page = [](int code, const char* body, const char* type) -> Reply {
    return [=](const Exchange& exchange) { exchange.Reply(code, body, type); };
  };
  const std::string whole = Start() + Puts({"a"}) + Replayed();
  const std::vector<std::pair<Reply, std::string>> faults{
      {Stream(Start() + Puts({"a"})), "connection to"},
      {Stream(whole.substr(0, whole.size() - 1)), "connection to"},
      {Stream(whole.substr(0, Start().size() + 40)), "connection to"},
      {page(200, "", "text/event-stream"), "it ended the stream"},
      {page(502, "<html><title>Bad Gateway</title>", "text/html"), "proxy: \"Bad Gateway\""},
      {page(404, "<html></html>", "text/html"), "HTTP 404"},
      {page(200, "<html>Sign in</html>", "text/html"), "probably a proxy's"},
      {page(503, R"({"error":"waiting for the first sync"})", "application/json"), "first sync"},
      {Stream("retry: 1000\n\n", true), "no hello"},
      {Stream(internal::HelloEvent("one") + Replayed()), "had no start"},
      {Stream(Start() + "event: put\ndata: []\n\n" + Replayed()), "malformed"},
      {Stream(Start() + std::string(internal::kMaxStreamEventBytes + 1, 'x')), "limit of 16 MiB"}};
  for (const auto& [reply, cause] : faults) {
    replies.Add(reply);
    Await("the next request", [&] { return served > replies.all().size(); });
    const HealthReport health = reader->Health();
    INFO(health);
    CHECK(health.state == State::kStale);
    CHECK(Contains(health.last_error.ToString(), cause));
    CHECK(Resolve(*reader, "s") == Lines{"s@ a=h:1", "s@ b=h:1"});
  }
  replies.Add(Stream(Start() + "event: future\ndata: ?\n\n" + Puts({"b", "c"}) + Replayed(), true));
  CHECK(Lines{NextLine(watch), NextLine(watch)} == Lines{"create s@ c=h:1", "delete s@ a=h:1"});
  CHECK(reader->Health().synced());
  CHECK(Fails(watch.Next(Deadline()), Code::kDeadlineExceeded));
}

TEST_CASE_METHOD(Scripted, "a stale podregd is believed only where it cannot be behind", "[http]") {
  replies.Add(Stream(Start("one") + Puts({"a"}) + Replayed(State::kStale)));
  const auto reader = Open();
  const Watcher watch = Must(reader->Watch({.service = "s", .replay = true}));
  CHECK(NextLine(watch) == "create s@ a=h:1");
  CHECK(reader->Stats().stale_for >= 1h);
  replies.Add(Stream(Start("two") + Replayed(State::kStale) + Puts({"old"})));
  replies.Add(Stream(Start("one") + Puts({"a", "b"}) + Replayed(State::kStale)));
  CHECK(NextLine(watch) == "create s@ b=h:1");
  replies.Add(Stream(Start("two") + Puts({"b"}) + Replayed(State::kStale) + Puts({"a", "c"}) +
                         internal::HealthEvent({}),
                     true));
  CHECK(NextLine(watch) == "create s@ c=h:1");
  CHECK(reader->Health().synced());
  CHECK(Fails(watch.Next(Deadline()), Code::kDeadlineExceeded));
}

TEST_CASE_METHOD(Scripted, "a reader leaves a podregd that stays stale, for another", "[http]") {
  replies.Add([](const Exchange& exchange) {
    Stream(Start("one") + Replayed(State::kStale))(exchange);
    Eventually([&] { return !exchange.Chunk(":\n\n"); });
  });
  replies.Add(Stream(Start("two") + Puts({"a"}) + Replayed(), true));
  const auto reader = Open(3s);
  CHECK(NextLine(Must(reader->Watch({.service = "s", .replay = true}))) == "create s@ a=h:1");
  CHECK(reader->Stats().errors == 0);
}

TEST_CASE_METHOD(Scripted, "for a new name a reader returns to its replica, while that answers",
                 "[http]") {
  const Reply lagging = Stream(Start("lagging") + Replayed(), true);
  replies.Add(Stream(Start("home") + Puts({"a"}) + Replayed(), true));
  const auto reader = Open();
  const Watcher watch = Must(reader->Watch({.service = "s"}));
  for (int i = 0; i < internal::kMaxDetours; ++i) replies.Add(lagging);
  replies.Add(Stream(Start("home") + Puts({"a"}) + Replayed(), true));
  CHECK(Fails(reader->GetService("t"), Code::kNotFound));
  CHECK(served == replies.all().size());
  CHECK(Fails(watch.Next(Deadline()), Code::kDeadlineExceeded));

  for (int i = 0; i <= internal::kMaxDetours; ++i) replies.Add(lagging);
  CHECK(Fails(reader->GetService("u"), Code::kNotFound));
  CHECK(NextLine(watch) == "delete s@ a=h:1");
  CHECK(reader->Stats().errors == 0);
}

TEST_CASE("a reader whose replay starts over is stale until one ends", "[http]") {
  internal::NodeIndex index;
  internal::Mirror mirror(std::make_shared<internal::Counters>());
  internal::Mirror::Follower follower{.name = "", .index = index};
  mirror.Add(follower);
  mirror.Begin({});
  Must(mirror.Feed(Cat(Start(), Puts({"a"}), Replayed(), internal::kReplayEvent)));
  CHECK(follower.health.synced());
  Must(mirror.Feed(internal::kReplayEvent));
  CHECK(follower.health.state == State::kStale);
  Must(mirror.Feed(Puts({"a"}) + Replayed()));
  CHECK(follower.health.synced());
}

TEST_CASE_METHOD(Reading, "replays and filters on metadata share a limit", "[http]") {
  Must(writer->Register(Named("s")));
  daemon::WatchStreams streams(writer, 1);
  const auto open = [&](Filter filter, bool replay) {
    return streams.Open({.filter = std::move(filter)}, replay, [] {});
  };
  const Filter on_metadata{.metadata = {{"k", "v"}}};
  const auto replaying = Must(open({}, true));
  CHECK(Fails(open({}, true), Code::kResourceExhausted, "replays"));
  CHECK(Fails(open(on_metadata, false), Code::kResourceExhausted));
  CHECK(open({.version = "1", .namespace_name = "default"}, false).ok());
  CHECK(replaying().ends_with(internal::kReplayedEvent));
  auto filtering = Must(open(on_metadata, true));
  CHECK(filtering().ends_with(internal::kReplayedEvent));
  CHECK(Fails(open({}, true), Code::kResourceExhausted));
  filtering = nullptr;
  CHECK(open({}, true).ok());
}

TEST_CASE("a stream may hold only so many nodes", "[http]") {
  internal::Mirror mirror(std::make_shared<internal::Counters>(), 2);
  mirror.Begin({});
  CHECK(mirror.Feed(Start() + Puts({"a", "b", "a"})).ok());
  CHECK(Fails(mirror.Feed(Puts({"c"})), Code::kResourceExhausted, "limit of 2 nodes"));
}

}  // namespace
}  // namespace podreg::test

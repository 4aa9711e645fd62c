// A registry that reads through podregd: against its routes in this process, and against a script
// for what podregd cannot be made to send.
#include <future>

#include "podreg/registry/memory.h"
#include "registry/remote/link.h"
#include "test/support/http.h"
#include "test/support/sockets.h"
#include "test/unit/programs/daemon/in_process.h"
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
  // What each stream was asked for: "=KEYS" at its start, and later "+KEYS-KEYS".
  Recorder<std::string> keys;
  std::atomic<size_t> streamed_bytes = 0;
  // If set, it answers in place of the route that changes a stream's keys.
  std::atomic<unsigned> follow_fault = 0;
  std::unique_ptr<daemon::HttpServer> server = Must(daemon::HttpServer::Start(
      "127.0.0.1:0", {}, std::bind_front(&InProcessDaemon::Handle, this)));

  daemon::HttpResponse Handle(const daemon::HttpRequest& request) {
    const auto value = [&](const char* name) { return request.query.find(name)->second; };
    if (request.query.contains("keys")) keys.Add("=" + value("keys"));
    if (request.path == "/v1/follow" && request.query.contains("add") &&
        request.query.contains("drop")) {
      keys.Add(Cat("+", value("add"), "-", value("drop")));
      if (follow_fault != 0) return daemon::JsonError(follow_fault, "played");
    }
    daemon::HttpResponse response = routes.Handle(request);
    if (!response.later) return response;
    return {.later = [this, later = response.later] {
      daemon::HttpResponse real = later();
      if (!real.stream) return real;
      real.stream = [this, stream = real.stream] {
        daemon::StreamPart part = stream();
        streamed_bytes += part.bytes.size();
        return part;
      };
      return real;
    }};
  }
};

Service Named(const std::string& name, const std::string& id = "n") {
  return {.name = name, .nodes = {{.id = id, .address = "h:1", .pod = id, .namespace_name = "ns"}}};
}

struct Reading {
  MemoryCluster pods;
  std::shared_ptr<Registry> writer = Must(pods.AddPod("a"));
  InProcessDaemon podregd{SourcesOf(writer, {"default", "other"})};

  std::shared_ptr<Registry> Open() const {
    return Must(OpenRegistry("kubernetes", podregd.Options()));
  }
};

TEST_CASE("through podregd too, results and lookups agree with the model", "[model]") {
  const model::Detour detour = [](const std::shared_ptr<internal::PodAccess>& pods) {
    const std::vector both(model::kDialects.begin(), model::kDialects.end());
    const auto podregd = std::make_shared<InProcessDaemon>(
        SourcesOf(Must(internal::MakePodRegistry(pods, {.dialects = both, .single_view = true})),
                  {kAllNamespaces}, both));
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
  CHECK(podregd.keys.all() == Lines{"=one", "+two-"});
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
  CHECK(Eventually([&] {
    clock->Advance(options.idle_timeout);
    return podregd.keys.all().back().starts_with("+-s");
  }));
  for (const char* name : {"s1", "s0"}) Must(writer->Register(Named(name, "later")));
  CHECK(NextLine(kept) == "create s0@ later=h:1");
  CHECK(Resolve(*reader, "s1") == Lines{"s1@ later=h:1"});
  CHECK(reader->Stats().errors == 0);
  CHECK(reader->Stats().relists == 0);
}

TEST_CASE_METHOD(Reading, "each new name costs its own bytes, on the stream that is open",
                 "[http]") {
  constexpr size_t kNames = 60;
  for (size_t i = 0; i < kNames; ++i) Must(writer->Register(Named(Cat("s", 100 + i))));
  const auto reader = Open();
  Must(reader->GetService("s100"));
  const size_t first = podregd.streamed_bytes;
  for (size_t i = 1; i < kNames; ++i) Must(reader->GetService(Cat("s", 100 + i)));
  CHECK(podregd.streamed_bytes < kNames * first);
  CHECK(Must(reader->ListServices()).size() == kNames);
  CHECK(podregd.keys.all().back() == "+*-");
  CHECK(podregd.streamed_bytes < kNames * first);
  CHECK(reader->Stats().relists == 0);
}

TEST_CASE_METHOD(Reading, "a new name that is refused says why, and the old ones stay synced",
                 "[http]") {
  Must(writer->RegisterAll({Named("old"), Named("new")}));
  const auto reader = Open();
  const Watcher old = Must(reader->Watch({.service = "old"}));
  podregd.follow_fault = 503;
  CHECK(Fails(reader->GetService("new"), Code::kUnavailable, "played"));
  Must(writer->Register(Named("old", "later")));
  CHECK(NextLine(old) == "create old@ later=h:1");
  podregd.follow_fault = 0;
  CHECK(Eventually([&] { return reader->GetService("new").ok(); }));
  CHECK(reader->Stats().relists == 0);
}

TEST_CASE_METHOD(Reading, "a reader that cannot reach its replica again replaces its stream",
                 "[http]") {
  Must(writer->RegisterAll({Named("old"), Named("new")}));
  const auto reader = Open();
  const Watcher old = Must(reader->Watch({.service = "old"}));
  // Another replica, and a proxy that lets only the stream through.
  const auto [fault, tries] =
      GENERATE(std::pair(404U, internal::kMaxKeyRequests), std::pair(403U, 1));
  podregd.follow_fault = fault;
  CHECK(Resolve(*reader, "new") == Lines{"new@ n=h:1"});
  CHECK(std::ranges::count(podregd.keys.all(), "+new-") == tries);
  CHECK(podregd.keys.all().back() == "=new,old");
  CHECK(Fails(old.Next(Deadline()), Code::kDeadlineExceeded));
  CHECK(reader->Stats().errors == 0);
}

TEST_CASE_METHOD(Reading, "only a stream's own reader can change its keys, and each time once",
                 "[http]") {
  Must(writer->Register(Named("s")));
  const internal::Descriptor stream(Dial(podregd.server->port()));
  SendAll(stream.get(), "GET /v1/watch?protocol=1&dialect=micro.mu&keys=t HTTP/1.0\r\n\r\n");
  ReadUntil(stream.get(), R"("stream":")");
  std::string id = ReadUntil(stream.get(), "\"");
  id.pop_back();
  const auto follow = [&](const std::string& query) {
    return Fetch({.url = Cat(podregd.Options().daemon, "/v1/follow?stream=", query)}).code;
  };
  CHECK(follow("other&serial=1&add=s") == 404);
  CHECK(follow(id + "&add=s") == 400);
  CHECK(follow(id + "&serial=2&add=s") == 200);
  CHECK(Contains(ReadUntil(stream.get(), R"({"serial":2})"), "event: put"));
  CHECK(follow(id + "&serial=1&drop=s") == 200);
  CHECK(follow(id + "&serial=3&add=" + std::string(20000, 'x')) == 200);
  CHECK(follow(id + "&serial=4&add=" + std::string(20000, 'y')) == 400);
  CHECK_FALSE(Contains(ReadUntil(stream.get(), R"({"serial":3})"), "event: delete"));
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

TEST_CASE_METHOD(Reading, "a reader that falls far behind gets the difference", "[http]") {
  daemon::ReaderStreams streams(SourcesOf(writer).index, false);
  const daemon::EventStream slow =
      streams.Open(Anyone(), {}, {.dialects = {Dialect::kMicroMu}}, 1s, [] {});
  const auto drain = [&] {
    std::string all;
    for (std::string part; !(part = slow().bytes).empty();) all += part;
    return all;
  };
  const std::string seen = drain();
  Service service = Named("s");
  for (size_t i = 0; i < 2 * internal::kExactBacklog; ++i) {
    service.metadata["k"] = Cat("round", i, std::string(2000, 'x'));
    Must(writer->Register(service));
  }
  const std::string rest = drain();
  CHECK(rest.size() < 3000);

  internal::Index index({}, std::make_shared<internal::Counters>());
  internal::Mirror mirror(index.counters());
  internal::Mirror::Follower follower{.name = "", .index = index};
  mirror.Add(follower);
  mirror.Begin();
  Must(mirror.Feed(seen + rest));
  CHECK(index.Get("s").versions() == Must(writer->ListServices()));
}

TEST_CASE_METHOD(Reading, "a replay is shared only by readers of one state and dialect", "[http]") {
  daemon::ReaderStreams streams(SourcesOf(writer).index, false);
  std::vector<daemon::EventStream> open;
  const auto first_part = [&](Dialect dialect) {
    return open.emplace_back(streams.Open(Anyone(), {}, {.dialects = {dialect}}, 1s, [] {}))()
        .bytes;
  };
  Service service = Named("s");
  // It fills a part, so each stream stays within its replay.
  service.metadata["k"] = std::string(20'000, 'x') + "first";
  Must(writer->Register(service));
  CHECK(Contains(first_part(Dialect::kMicroMu), "xfirst"));
  CHECK(Contains(first_part(Dialect::kMicroMu), "xfirst"));
  CHECK_FALSE(Contains(first_part(Dialect::kKratos), "event: put"));
  service.metadata["k"] = "second";
  Must(writer->Register(service));
  CHECK(Contains(first_part(Dialect::kMicroMu), "second"));
}

TEST_CASE_METHOD(Reading, "an event is shared only for one whole entry and action", "[http]") {
  daemon::ReaderStreams streams(SourcesOf(writer).index, false);
  const auto open = [&] {
    return streams.Open(Anyone(), {}, {.dialects = {Dialect::kMicroMu}}, 1s, [] {});
  };
  const daemon::EventStream early = open();
  Service service = Named("s", "kept");
  // Entries are freed as they go, so later ones get the same places in memory.
  for (int round = 0; round < 50; ++round) {
    service.nodes.resize(1);
    Must(writer->Register(service));
    CHECK(Contains(early().bytes, "kept"));
    service.nodes.push_back({.id = Cat("added", round, "."), .address = "h:2"});
    Must(writer->Register(service));
    CHECK_FALSE(Contains(early().bytes, "kept"));
    const std::string replay = open()().bytes;
    CHECK(Contains(replay, "kept"));
    CHECK(Contains(replay, service.nodes.back().id));
    Must(writer->Deregister({.name = "s"}));
    CHECK(early().bytes.starts_with("event: delete"));
  }
}

std::string Puts(const Lines& ids) {
  std::string events;
  for (const std::string& id : ids) {
    events += Cat("event: put\ndata: [\"micro.mu\",\"ns\",\"", id,
                  "\",\"\"]\ndata: ", internal::EncodeRecord({.service = Named("s", id)}), "\n\n");
  }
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
  // The first few failures are tried again at once, and do not count.
  for (int i = 0; i <= internal::kQuickTries; ++i)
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
  CHECK(Eventually([&] { return reader->Health().synced(); }));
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
  CHECK(Eventually([&] { return reader->Health().synced(); }));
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

TEST_CASE_METHOD(Scripted, "a reader brings its last position to the next replica", "[http]") {
  replies.Add(Stream(Start() + internal::PositionEvent("a-1") + Puts({"a"}) + Replayed() +
                     internal::PositionEvent("a-2_b-7")));
  replies.Add([](const Exchange& exchange) { exchange.Reply(503, "starting", "text/plain"); });
  replies.Add(Stream(Start("two") + Puts({"a", "b"}) + Replayed(), true));
  const auto reader = Open();
  CHECK(Eventually([&] { return Resolve(*reader, "s").size() == 2; }));
  CHECK(Contains(server.requests().back(), "&position=a-2_b-7&"));
  CHECK(reader->Stats().errors == 0);
}

TEST_CASE("a stream may hold only so many nodes", "[http]") {
  internal::Mirror mirror(std::make_shared<internal::Counters>(), 2);
  mirror.Begin();
  CHECK(mirror.Feed(Start() + Puts({"a", "b", "a"})).ok());
  CHECK(Fails(mirror.Feed(Puts({"c"})), Code::kResourceExhausted, "limit of 2 nodes"));
}

}  // namespace
}  // namespace podreg::test

// podregd's HTTP server and routes, in this process, where the sanitizers see them.
#include "test/support/http.h"

#include <sys/socket.h>

#include <future>
#include <list>
#include <semaphore>

#include "podreg/registry/memory.h"
#include "test/support/played_stores.h"
#include "test/support/sockets.h"
#include "test/unit/programs/daemon/in_process.h"

namespace podreg::test {
namespace {

using internal::Descriptor;

struct Serving {
  MemoryCluster pods;
  std::shared_ptr<Registry> registry = Must(pods.AddPod("local"));
  daemon::Routes routes{SourcesOf(registry)};
  std::unique_ptr<daemon::HttpServer> server;

  void Start(daemon::HttpLimits limits, daemon::HttpServer::Handler handler = {}) {
    Must(registry->WaitForSync(""));
    if (!handler) {
      handler = [this](const daemon::HttpRequest& request) { return routes.Handle(request); };
    }
    server = Must(daemon::HttpServer::Start("127.0.0.1:0", limits, std::move(handler)));
  }

  std::string Url(const std::string& path) const {
    return Cat("http://127.0.0.1:", server->port(), path);
  }

  // Sends a request on a new connection, and gives the status line.
  std::string Open(Descriptor& socket, const std::string& path) const {
    socket.Reset(Dial(server->port()));
    SendAll(socket.get(), "GET " + path + " HTTP/1.1\r\nHost: localhost\r\n\r\n");
    return ReadUntil(socket.get(), "\r\n");
  }
};

TEST_CASE_METHOD(Serving, "a request past a limit is refused, and one within it is not", "[http]") {
  Start({});
  CHECK(Fetch({.url = Url("/"), .method = "DELETE"}).code == 405);
  CHECK(Fetch({.url = Url("/"), .body = "x"}).code == 413);
  CHECK(Fetch({.url = Url("/"), .body = "x", .headers = {"Transfer-Encoding: chunked"}}).code ==
        413);
  CHECK(Fetch({.url = Url("/"), .headers = {"X: " + std::string(40000, 'x')}}).code == 431);
  CHECK(Fetch({.url = Url("/" + std::string(40000, 'x'))}).code == 414);
  CHECK(Fetch({.url = Url("/"), .headers = {"X: " + std::string(8000, 'x')}}).code == 200);
}

TEST_CASE_METHOD(Serving, "streams take at most half of the connections, and keep them", "[http]") {
  Start({.connections = 6, .streams = 100});
  std::array<Descriptor, 3> streams;
  for (Descriptor& stream : streams) CHECK(Contains(Open(stream, "/v1/watch"), " 200 "));
  CHECK(Contains(Fetch({.url = Url("/v1/watch")}).body, "limit of 3 event streams"));
  std::list<Descriptor> stalled;
  for (int i = 0; i < 20; ++i) SendAll(stalled.emplace_back(Dial(server->port())).get(), "GET /");
  CHECK(Contains(ReadUntil(stalled.front().get(), "}"), "limit of 6 connections"));
  Must(registry->Register({.name = "s", .nodes = {{.address = ":1"}}}));
  for (const Descriptor& stream : streams) {
    CHECK(ReadUntil(stream.get(), "\"create\"").ends_with("\"create\""));
  }
  streams[0].Reset();
  CHECK(Eventually([&] { return Contains(Open(streams[0], "/v1/watch"), " 200 "); }));
}

TEST_CASE_METHOD(Serving, "clients come and go during changes, and the server stops under them",
                 "[http]") {
  Start({.connections = 8});
  std::vector<std::future<int>> clients;
  for (const char* path : {"/v1/watch?replay=true", "/v1/services", "/metrics", "/v1/not-live"}) {
    clients.push_back(std::async(std::launch::async, [this, path] {
      int served = 0;
      for (int i = 0; i < 40; ++i) {
        Descriptor socket;
        served += Contains(Open(socket, path), " 200 ") ? 1 : 0;
      }
      return served;
    }));
  }
  for (int i = 1; i <= 200; ++i) {
    Must(registry->Register({.name = "s", .nodes = {{.address = Cat(":", i)}}}));
  }
  for (auto& client : clients) CHECK(client.get() > 0);
  Descriptor open;
  REQUIRE(Eventually([&] { return Contains(Open(open, "/v1/watch"), " 200 "); }));
  server.reset();
  ReadUntil(open.get(), "never sent");
  char byte = 0;
  CHECK(recv(open.get(), &byte, 1, MSG_DONTWAIT) == 0);
}

TEST_CASE_METHOD(Serving, "a connection that makes no progress is closed", "[http]") {
  Start({.idle_seconds = 1});
  const Descriptor stalled(Dial(server->port()));
  SendAll(stalled.get(), "GET /");
  char byte = 0;
  CHECK(recv(stalled.get(), &byte, 1, 0) == 0);
}

TEST_CASE_METHOD(Serving, "a client that stops reading is dropped, and delays nobody", "[http]") {
  Start({.streams = 2, .idle_seconds = 1});
  const std::string path = GENERATE("/v1/watch", "/v1/watch?protocol=1&dialect=micro.mu");
  Descriptor stalled;
  Descriptor reading;
  REQUIRE(Contains(Open(stalled, path), " 200 "));
  REQUIRE(Contains(Open(reading, "/v1/watch?service=small"), " 200 "));
  CHECK(Contains(ReadUntil(reading.get(), "\r\n\r\n"), "X-Accel-Buffering: no\r\n"));
  int round = 0;
  CHECK(Eventually([&] {
    const std::string version = Cat("v", ++round);
    const std::vector<Node> nodes{{.address = ":1"}};
    Must(registry->Register(
        {.name = "large", .metadata = {{version, std::string(100000, 'x')}}, .nodes = nodes}));
    Must(registry->Register({.name = "small", .version = version, .nodes = nodes}));
    REQUIRE(ReadUntil(reading.get(), version).ends_with(version));
    Descriptor next;
    return Contains(Open(next, "/v1/watch"), " 200 ");
  }));
  CHECK(round > 1);
}

TEST_CASE_METHOD(Serving, "a slow route keeps no probe waiting", "[http]") {
  std::promise<void> release;
  const std::shared_future<void> released = release.get_future();
  Start({.connections = 16}, [&](const daemon::HttpRequest& request) -> daemon::HttpResponse {
    if (request.path != "/slow") return routes.Handle(request);
    return {.later = [released] {
      released.wait();
      return daemon::HttpResponse();
    }};
  });
  std::list<Descriptor> waiting;
  for (int i = 0; i < 40; ++i) {
    SendAll(waiting.emplace_back(Dial(server->port())).get(), "GET /slow HTTP/1.0\r\n\r\n");
    CHECK(Fetch({.url = Url("/readyz")}).code == 200);
  }
  CHECK(Contains(ReadUntil(waiting.back().get(), "}"), "too many requests waiting"));
  release.set_value();
  CHECK(Contains(ReadUntil(waiting.front().get(), "\r\n"), " 200 "));
}

TEST_CASE_METHOD(Serving, "a stream keeps no probe waiting, as it is asked or destroyed",
                 "[http]") {
  std::counting_semaphore<> entered(0);
  std::counting_semaphore<> released(0);
  const auto hold = [&] {
    entered.release();
    (void)released.try_acquire_for(60s);
  };
  Start({}, [&](const daemon::HttpRequest& request) -> daemon::HttpResponse {
    if (request.path != "/slow") return routes.Handle(request);
    const std::shared_ptr<void> last(nullptr, [&](void* /*nothing*/) { hold(); });
    return {.stream = [&, last, asked = false]() mutable -> daemon::StreamPart {
      if (std::exchange(asked, true)) return {};
      hold();
      return {.bytes = "data: late\n\n"};
    }};
  });
  Descriptor client(Dial(server->port()));
  SendAll(client.get(), "GET /slow HTTP/1.0\r\n\r\n");
  const auto probe_while_held = [&] {
    REQUIRE(entered.try_acquire_for(60s));
    CHECK(Fetch({.url = Url("/readyz")}).code == 200);
    released.release();
  };
  probe_while_held();
  CHECK(ReadUntil(client.get(), "late").ends_with("data: late"));
  client.Reset();
  probe_while_held();
  server.reset();
}

TEST_CASE_METHOD(Serving, "a stream that is woken for nothing still sends its heartbeat",
                 "[http]") {
  Start({}, [](const daemon::HttpRequest& request) -> daemon::HttpResponse {
    return {.stream = [wake = request.wake] {
      std::this_thread::sleep_for(1ms);
      wake();
      return daemon::StreamPart{.heartbeat = 50ms};
    }};
  });
  Descriptor client(Dial(server->port()));
  SendAll(client.get(), "GET / HTTP/1.0\r\n\r\n");
  CHECK(ReadUntil(client.get(), ":\n\n").ends_with(":\n\n"));
}

TEST_CASE("no route makes a probe wait while a store is locked", "[http]") {
  const auto store = std::make_shared<internal::PodStore>(internal::EntryQuery().NewDecoder());
  struct OneStore final : PlayedStores {
    explicit OneStore(std::shared_ptr<internal::PodStore> one)
        : PlayedStores({}), store(std::move(one)) {}
    absl::StatusOr<std::vector<std::shared_ptr<internal::PodStore>>> AcquireStores(
        const internal::EntryQuery&) override {
      return std::vector{store};
    }
    std::shared_ptr<internal::PodStore> store;
  };
  store->Replace({});
  daemon::Routes routes(SourcesOf(
      Must(internal::MakePodRegistry(std::make_shared<OneStore>(store), {.single_view = true}))));
  const auto server = Must(daemon::HttpServer::Start(
      "127.0.0.1:0", {}, std::bind_front(&daemon::Routes::Handle, &routes)));
  // As a large relist holds it.
  store->Inspect([&](const auto& /*pods*/) {
    for (const char* path : {"/readyz", "/v1/health", "/metrics", "/v1/services"}) {
      CHECK(Fetch({.url = Cat("http://127.0.0.1:", server->port(), path)}).code == 200);
    }
  });
}

TEST_CASE_METHOD(Serving, "no answer has one pod's text once for each node of the others",
                 "[http]") {
  Start({});
  const std::string large(200'000, 'x');
  Must(Must(pods.AddPod("a"))
           ->Register({.name = "s",
                       .metadata = {{"note", large}, {"zone", "z" + large.substr(150'000)}},
                       .nodes = {{.address = ":1"}}}));
  for (int pod = 0; pod < 30; ++pod) {
    Must(Must(pods.AddPod(Cat("b", pod)))->Register({.name = "s", .nodes = {{.address = ":1"}}}));
  }
  for (const char* path : {"/v1/prometheus", "/v1/services", "/v1/services/s", "/v1/routes",
                           "/v1/explain?protocol=1&dialect=micro.mu"}) {
    INFO(path);
    const HttpReply reply = Fetch({.url = Url(path)});
    CHECK(Contains(reply.body, "b29"));
    CHECK(reply.body.size() < 2 * large.size());
  }
}

TEST_CASE_METHOD(Serving, "an answer that has not changed gets 304", "[http]") {
  Start({});
  const std::string path = GENERATE("/v1/services", "/v1/prometheus", "/v1/not-live");
  const auto other = Must(pods.AddPod("other"));
  Must(other->Register({.name = "s", .nodes = {{.address = ":1"}}}));
  Descriptor socket;
  Open(socket, path);
  ReadUntil(socket.get(), "ETag: ");
  std::string etag = ReadUntil(socket.get(), "\r");
  etag.pop_back();
  const auto ask = [&](const std::string& tags) {
    return Fetch({.url = Url(path), .headers = {"If-None-Match: " + tags}});
  };
  CHECK(ask(etag).code == 304);
  CHECK(ask(etag).body.empty());
  CHECK(ask("\"other\", W/" + etag).code == 304);
  const HttpReply before = ask("\"other\"");
  CHECK(before.code == 200);
  Must(pods.SetReady("other", false));
  CHECK(ask(etag).code == 200);
  CHECK(ask(etag).body != before.body);
}

TEST_CASE("an answer is built once for each revision, and only so many are kept", "[http]") {
  daemon::AnswerCache cache(3, 100);
  Deadline asked = kNoDeadline;
  const auto is_built = [&](const std::string& key, uint64_t revision, size_t bytes = 1) {
    bool built = false;
    Must(cache.Get(key, revision, asked, [&] { return built = true, std::string(bytes, 'x'); }));
    return built;
  };
  CHECK(is_built("a", 1));
  CHECK(!is_built("a", 1));
  CHECK(is_built("a", 2));
  CHECK(!is_built("a", 1));
  CHECK(is_built("b", 1));
  CHECK(is_built("c", 2));
  CHECK(is_built("d", 2));
  CHECK(!is_built("c", 2));
  CHECK(is_built("a", 2));
  CHECK(is_built("large", 2, 200));
  CHECK(!is_built("large", 2));
  CHECK(is_built("a", 2));
  CHECK(Fails(cache.Get("e", 2, asked, [] { return absl::UnavailableError(""); }),
              Code::kUnavailable));
  CHECK(is_built("e", 2));
  asked = Deadline();
  CHECK(!is_built("e", 3));
  CHECK(is_built("f", 3));
}

TEST_CASE_METHOD(Serving, "an exception costs its own request, and no more", "[http]") {
  const LogCapture log;
  Start({}, [](const daemon::HttpRequest& request) -> daemon::HttpResponse {
    if (request.path == "/route") throw std::runtime_error("in a route");
    if (request.path != "/stream") return {};
    return {.stream = []() -> daemon::StreamPart { throw std::runtime_error("in a stream"); }};
  });
  CHECK(Fetch({.url = Url("/route")}).code == 500);
  CHECK(Fetch({.url = Url("/stream")}).code == 0);
  CHECK(Fetch({.url = Url("/")}).code == 200);
  CHECK(log.Count("in a route") == 1);
  CHECK(log.Count("in a stream") > 0);
}

}  // namespace
}  // namespace podreg::test

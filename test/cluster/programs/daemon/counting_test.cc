// The counts of calls, against what the servers saw.
#include "absl/strings/str_split.h"
#include "registry/programs/counts/ledger.h"
#include "test/cluster/plugins/grpc/ads_client.h"
#include "test/cluster/programs/daemon/callers.h"

namespace podreg::test {
namespace {

using ByVersion = std::map<std::string, std::pair<long, long>>;

ByVersion CountsIn(const std::string& json) {
  ByVersion counts;
  for (const auto& [series, outcomes] : Must(program::ParseCallSheet(json)).Totals()) {
    counts[series.version].first += static_cast<long>(outcomes.ok);
    counts[series.version].second += static_cast<long>(outcomes.failed);
  }
  return counts;
}

struct CountedFleet : Fleet {
  // Lets each client make some calls, and then holds its next one, so that the counts come to rest.
  void CallForAWhile() {
    for (auto& [pod, replica] : replicas) replica.AnswerHeld();
    REQUIRE(EachMakes(400, [](const Lines&) { return true; }));
    for (auto& [pod, replica] : replicas) replica.holds = true;
    Await("a call of each client", [&] {
      long held = 0;
      for (auto& [pod, replica] : replicas)
        held += replica.calls - replica.answered - replica.failed;
      return held == std::ssize(clients);
    });
  }

  // Whether podregd comes to have just the calls that have ended since the last restart.
  bool Agrees() {
    ByVersion served;
    for (auto& [pod, replica] : replicas) {
      served[replica.service.version].first += replica.answered;
      served[replica.service.version].second += replica.failed;
    }
    ByVersion counted;
    const bool agrees = Eventually([&] {
      counted = CountsIn(Get("/v1/calls/greeter").body);
      for (const auto& [version, counts] : of_last_run) {
        counted[version].first += counts.first;
        counted[version].second += counts.second;
      }
      return counted == served;
    });
    for (const auto& [version, counts] : served) {
      UNSCOPED_INFO("version " << version << ": served " << counts.first << "+" << counts.second
                               << ", counted " << counted[version].first << "+"
                               << counted[version].second);
    }
    return agrees;
  }

  void CountExactly(Clients which) {
    for (const char* pod : {"a", "b"}) Add(pod, "1", {}).finds_nothing = .05;
    Add("c", "2 @é", {}).finds_nothing = .3;
    AnnotateService(space, "greeter", {{"podreg/split", "1=80"}});
    for (const Stack& stack : StacksOf(which)) {
      // That one has no podregd to report to.
      if (!stack.options.env.contains("KUBECONFIG"))
        clients.emplace_back(stack.With({"greeter", "steady", "120000"}), stack.options);
    }
    CallForAWhile();
    CHECK(Agrees());

    // These calls are made while there is no podregd.
    of_last_run = CountsIn(Get("/v1/calls/greeter").body);
    daemon.reset();
    // grpc-go finds out by losing a report, so it is given an empty one to lose.
    if (which == Clients::kOthers) std::this_thread::sleep_for(2s);
    CallForAWhile();
    LaunchReady();
    CHECK(Agrees());

    AnnotateService(space, "greeter", {{"podreg/split", "2 @é=50"}});
    CallForAWhile();
    AnnotateService(space, "greeter", {{"podreg/aborted", "2 @é"}});
    CallForAWhile();
    CHECK(Agrees());
    CHECK(HasMetric(Cat(R"(podreg_calls_total{namespace=")", space.name(),
                        R"(",service="greeter",version="2 @é",outcome="failed"} )",
                        replicas["c"].failed - of_last_run["2 @é"].second)));
  }

  ByVersion of_last_run;
};

PODREG_TEST_EVERY_CLIENT(
    CountedFleet, CountExactly,
    "the counts are exact, across a restart of podregd and a change of the split", "[counting]")

TEST_CASE_METHOD(CountedFleet, "a podregd that is stopping leaves later calls to the next",
                 "[counting]") {
  Add("a", "1", {});
  LaunchReady({"--drain", "6s"});
  for (const Stack& stack : StacksOf(Clients::kCpp)) {
    if (!stack.options.env.contains("KUBECONFIG"))
      clients.emplace_back(stack.With({"greeter", "steady", "120000"}), stack.options);
  }
  Await("some counts", [&] { return CountsIn(Get("/v1/calls/greeter").body)["1"].first > 1000; });
  daemon->Signal(SIGTERM);
  // As top and rollout do, until it stops listening.
  for (HttpReply reply;
       (reply = Fetch({.url = Url("/v1/calls/greeter"), .headers = {"Connection: close"}})).code ==
       200;
       std::this_thread::sleep_for(50ms))
    of_last_run = CountsIn(reply.body);
  CHECK(daemon->Wait() == 0);
  LaunchReady();
  CallForAWhile();
  CHECK(Agrees());
}

// A bare stream of load reports.
class ReportClient {
 public:
  explicit ReportClient(int port, int from = 1) : channel_(AdsClient::Connect(port, from)) {
    context_.set_deadline(std::chrono::system_clock::now() + 1min);
    const grpc::internal::RpcMethod method(
        "/envoy.service.load_stats.v3.LoadReportingService/StreamLoadStats",
        grpc::internal::RpcMethod::BIDI_STREAMING);
    stream_.reset(grpc::internal::ClientReaderWriterFactory<
                  xds::LoadStatsRequest, xds::LoadStatsResponse>::Create(channel_.get(), method,
                                                                         &context_));
  }

  void Report(const std::string& cluster, const std::string& version, uint64_t ok,
              size_t times = 1) {
    xds::LoadStatsRequest request;
    xds::ClusterStats& stats = *request.add_cluster_stats();
    stats.set_cluster_name(cluster);
    for (size_t i = 0; i < times; ++i) {
      xds::UpstreamLocalityStats& locality = *stats.add_upstream_locality_stats();
      locality.mutable_locality()->set_sub_zone("1@" + version);
      locality.set_total_successful_requests(ok);
    }
    stream_->Write(request);
  }

  // Once podregd has read all of it.
  std::string End() {
    stream_->WritesDone();
    for (xds::LoadStatsResponse response; stream_->Read(&response);) {
    }
    const grpc::Status status = stream_->Finish();
    return Cat(status.error_code(), " ", status.error_message());
  }

 private:
  std::shared_ptr<grpc::Channel> channel_;
  grpc::ClientContext context_;
  std::unique_ptr<grpc::ClientReaderWriter<xds::LoadStatsRequest, xds::LoadStatsResponse>> stream_;
};

TEST_CASE_METHOD(WithCallers, "a caller can report only on what it may read, and within limits",
                 "[counting]") {
  space.AddPod("own", Declaring("s"));
  other.AddPod("foreign", Declaring("s"));
  const Source& pod = AddCaller(space);
  const Source& stranger = sources.emplace_back(*this);
  LaunchReady({"-A"});
  ReportClient unknown(xds_port, stranger.number);
  unknown.Report(Cat("s(namespace=", space.name(), ")"), "1", 1000);
  const auto counts = [&](const Space& of) {
    return CountsIn(Get("/v1/calls/s?namespace=" + of.name()).body);
  };
  const auto report_both_ways = [&](int serial) {
    ReportClient client(xds_port, pod.number);
    client.Report("s", "1", 5);
    client.Report(Cat("s(namespace=", other.name(), ")"), "1", 7);
    CHECK(client.End() == "0 ");
    CHECK(Fetch({.url = pod.url() + "/v1/calls",
                 .method = "POST",
                 .body = internal::EncodeReport(
                     {"r",
                      static_cast<uint64_t>(serial),
                      {{{space.name(), "s", "1"}, {0, 2}}, {{other.name(), "s", "1"}, {0, 3}}}}),
                 .headers = {"Content-Type: application/json"}})
              .code == 200);
  };
  report_both_ways(1);
  CHECK(counts(space) == ByVersion{{"1", {5, 2}}});
  CHECK(counts(other).empty());
  AnnotateService(other, "s", {{"podreg/callers", space.name()}});
  Await("the policy", [&] { return Contains(pod.Ask("/v1/services"), "foreign"); });
  report_both_ways(2);
  CHECK(counts(other) == ByVersion{{"1", {7, 3}}});
  CHECK(pod.Ask("/v1/calls?replica=true").starts_with("403"));

  for (const auto& [ok, times] :
       {std::pair<uint64_t, size_t>(~uint64_t{0}, 1), {1, 10'001}, {1, 200'000}}) {
    ReportClient client(xds_port, pod.number);
    client.Report("s", "1", ok, times);
    CHECK(client.End().starts_with("8 "));
  }
  CHECK(unknown.End().starts_with("7 "));
  CHECK(counts(space) == ByVersion{{"1", {10, 4}}});

  // A flood waits its turn: two reports for each half second, of which the first may be short.
  ReportClient flood(xds_port, pod.number);
  const Deadline began = RealClock()->Now();
  for (int i = 0; i < 12; ++i) flood.Report("s", Cat("invented-", i), 1);
  CHECK(flood.End() == "0 ");
  CHECK(RealClock()->Now() - began >= 2s);
  CHECK(counts(space).size() == 1 + daemon::LedgerLimits().strays_per_service);
}

TEST_CASE_METHOD(
    WithCallers,
    "with --siblings an answer has each replica once, and names those that are missing",
    "[counting]") {
  space.AddPod("p", Declaring("s"));
  const auto add_pod = [&](const std::string& pod, int port, const char* port_name = "http") {
    cluster.Call("POST", space.Path("pods"),
                 Cat(R"({"metadata":{"name":")", pod,
                     R"(","labels":{"app":"podregd"}},"spec":{"containers":[)",
                     R"({"name":"app","image":"none","ports":[{"name":")", port_name,
                     R"(","containerPort":)", port, "}]}]}}"));
    space.StartPod(pod, "127.0.0.1");
  };
  const auto missing = [&] {
    Lines pods;
    for (const auto& one : Must(program::ParseCallSheet(Get("/v1/calls/s").body)).missing)
      pods.push_back(Cat(one.pod, one.is_ready ? "" : " (unready)"));
    return pods;
  };
  LaunchReady({"--siblings", "app=podregd"});
  CHECK(Eventually(
      [&] { return Contains(Get("/v1/calls/s").body, "has the labels of --siblings"); }));
  const int second_xds = FreePort();
  const int second_http = FreePort();
  std::optional<Process> second(
      std::in_place,
      Argv{BuiltProgram("podregd"), "--kubeconfig", space.kubeconfig(), "--siblings", "app=podregd",
           "--xds", Cat("127.0.0.1:", second_xds), "--http", Cat("127.0.0.1:", second_http)});
  second->AwaitOutput("HTTP on");
  add_pod("first", http_port);
  for (const char* pod : {"second", "second-again"}) add_pod(pod, second_http);
  for (const auto& [port, calls] : {std::pair(xds_port, 3U), std::pair(second_xds, 40U)}) {
    ReportClient client(port);
    client.Report("s", "1", calls);
    CHECK(client.End() == "0 ");
  }
  for (const int port : {http_port, second_http}) {
    CHECK(Eventually([&] {
      return CountsIn(Fetch({.url = Cat("http://127.0.0.1:", port, "/v1/calls/s")}).body) ==
             ByVersion{{"1", {43, 0}}};
    }));
  }
  CHECK(missing().empty());
  CHECK(HasMetric(Cat(R"(podreg_calls_total{namespace=")", space.name(),
                      R"(",service="s",version="1",outcome="ok"} 3)")));

  second->Signal(SIGSTOP);
  add_pod("unnamed", http_port, "web");
  space.SetReady("second-again", false);
  CHECK(Eventually(
      [&] { return missing() == Lines{"second", "second-again (unready)", "unnamed"}; }));
  second.reset();
  CHECK(Contains(MustRun(Podreg({"top", "s", "--window", "1s", "--daemon", Url("")})),
                 "Incomplete: the replica second of podregd is missing"));
}

TEST_CASE_METHOD(WithCallers,
                 "the alerts pass their tests, and podregd has every metric that they read",
                 "[alerts]") {
  const std::string promtool = internal::Env("PODREG_TEST_PROMTOOL");
  const Outcome tested = Run({promtool, "test", "rules", SourcePath("test/data/alerts-test.yaml")});
  INFO(tested.out << tested.err);
  CHECK(tested.code == 0);

  for (int pod = 0; pod < 9; ++pod)
    space.AddPod(Cat("old-", pod), OfVersion("1", Cat("127.0.1.", pod + 1)));
  space.AddPod("new", OfVersion("2", "127.0.2.1"));
  space.AddPod("bad", OfVersion("3", "127.0.3.1"));
  other.AddPod("sick", OfVersion("1", "127.0.4.1"));
  other.SetReady("sick", false);
  AnnotateService(space, "s", {{"podreg/split", "2=50"}, {"podreg/aborted", "3"}});
  LaunchReady({"-A"});
  ReportClient client(xds_port);
  client.Report(Cat("s(namespace=", other.name(), ")"), "1", 5);
  CHECK(client.End() == "0 ");
  const auto has = [&](const char* metric, const Space& where, const char* version,
                       const char* value) {
    return Eventually([&] {
      return Contains(Get("/metrics").body,
                      Cat("\npodreg_", metric, R"({namespace=")", where.name(),
                          R"(",service="s",version=")", version, "\"} ", value));
    });
  };
  CHECK(has("nodes", space, "1", "9\n"));
  CHECK(has("nodes", other, "1", "0\n"));
  CHECK(has("planned_ratio", space, "2", "0.333"));
  CHECK(has("cut_ratio", space, "2", "0.166"));
  CHECK(has("cut_ratio", space, "1", "0\n"));
  CHECK(has("at_zero", space, "3", "1\n"));
  CHECK(has("at_zero", space, "2", "0\n"));

  const std::string metrics = Get("/metrics").body;
  CHECK(Run({promtool, "check", "metrics"}, {.input = metrics}).code == 0);
  const Lines words =
      absl::StrSplit(ReadFile(SourcePath("docs/alerts.yaml")), absl::ByAnyChar(" ()[{\n"));
  for (const std::string& word : words) {
    if (word.starts_with("podreg_")) CHECK(Contains(metrics, Cat("# TYPE ", word, " ")));
  }

  other.DeletePod("sick");
  Await("the last pod to go", [&] { return !Contains(Get("/v1/not-live").body, "sick"); });
  CHECK(has("nodes", other, "1", "0\n"));
}

}  // namespace
}  // namespace podreg::test

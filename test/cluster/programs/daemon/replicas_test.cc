// Clients that move between podregd's replicas.
#include <filesystem>

#include "test/cluster/plugins/fleet.h"
#include "test/cluster/plugins/grpc/ads_client.h"
#include "test/cluster/policies.h"
#include "test/cluster/programs/daemon/replica_set.h"

namespace podreg::test {
namespace {

bool IsStale(const DaemonReplica& replica) { return replica.Metric("podreg_synced") == 0; }

struct Moving : Fleet {
  ReplicaSet podregd{space};

  void StartBehindService(Clients which) {
    for (const Stack& stack : Stacks(which, space, podregd.xds_port(), podregd.http_port())) {
      if (stack.options.env.contains("KUBECONFIG")) continue;
      clients.emplace_back(stack.With({"greeter", "steady", "10000"}), stack.options);
    }
  }

  bool AllCall(const std::string& pod) const {
    const std::string& address = replicas.at(pod).address;
    return EachMakes(100, [&](const Lines& replies) { return replies == Lines(100, address); });
  }

  void AddEverywhere(const std::string& pod) {
    const std::string address = Add(pod, "1", {}).address;
    for (const DaemonReplica* replica : {&podregd.first, &podregd.second})
      Await(pod, [&] { return Contains(replica->Get("/v1/services").body, address); });
  }

  void Move(const std::string& from, const std::string& to) {
    Add(to, "1", {});
    space.SetReady(from, false);
    REQUIRE(AllCall(to));
    replicas.at(from).Die();
  }

  void OntoALaggingReplica(Clients which) {
    const bool knows = GENERATE(true, false);
    AddEverywhere("old");
    podregd.only = &podregd.first;
    StartBehindService(which);
    REQUIRE(AllCall("old"));
    knows ? podregd.second.path.Cut() : podregd.second.path.Freeze();
    Move("old", "new");
    podregd.only = &podregd.second;
    podregd.first.process.reset();
    Await("each client to be turned away twice", [&] {
      return podregd.second.Metric("podreg_xds_hand_overs_total") >=
             2. * static_cast<double>(clients.size());
    });
    CHECK(AllCall("new"));
    podregd.first.Start();
    // At random, a client that waits 15 s after each miss could outlast the test's patience.
    podregd.only = &podregd.first;
    Move("new", "newer");
    CHECK(Failures() == Lines());
  }

  // Only the policy differs between the two replicas.
  void AfterAnAbort(Clients which) {
    AddEverywhere("stable");
    const Replica& canary = Add("canary", "2", {});
    Await("the canary",
          [&] { return Contains(podregd.second.Get("/v1/services").body, canary.address); });
    podregd.only = &podregd.first;
    StartBehindService(which);
    Await("a call", [&] { return canary.calls > 0; });
    podregd.second.path.Freeze();
    AnnotateService(space, "greeter", {{"podreg/aborted", "2"}});
    REQUIRE(AllCall("stable"));
    const long calls = canary.calls;
    podregd.only = &podregd.second;
    podregd.first.process.reset();
    Await("each client to be turned away twice", [&] {
      return podregd.second.Metric("podreg_xds_hand_overs_total") >=
             2. * static_cast<double>(clients.size());
    });
    CHECK(AllCall("stable"));
    podregd.second.path.Restore();
    Move("stable", "next");
    CHECK(canary.calls == calls);
    CHECK(Failures() == Lines());
  }

  void OffAStaleReplica(Clients which) {
    AddEverywhere("old");
    podregd.only = &podregd.second;
    StartBehindService(which);
    REQUIRE(AllCall("old"));
    podregd.only = &podregd.first;
    podregd.second.path.Cut();
    Move("old", "new");

    podregd.first.path.Cut();
    Await("both to be stale", [&] { return IsStale(podregd.first) && IsStale(podregd.second); });
    CHECK(podregd.first.IsReady());
    StartBehindService(which);
    Await("a move", [&] { return podregd.first.Metric("podreg_xds_hand_overs_total") >= 4; });
    CHECK(AllCall("new"));
    podregd.first.path.Restore();
    Move("new", "newer");
    CHECK(Failures() == Lines());
  }
};

PODREG_TEST_EVERY_CLIENT(Moving, OntoALaggingReplica, "a replica that lags takes no client back",
                         "[replicas]")
PODREG_TEST_EVERY_CLIENT(Moving, AfterAnAbort, "a replica that lags undoes no abort", "[replicas]")
PODREG_TEST_EVERY_CLIENT(Moving, OffAStaleReplica, "a stale replica hands over and the last serves",
                         "[replicas]")

TEST_CASE_METHOD(Moving, "a quiet replica serves the client of one that listed later",
                 "[replicas]") {
  for (const char* pod : {"stays", "goes"}) AddEverywhere(pod);
  const auto come_from_a_new_list = [&] {
    // It moves etcd's version, and no watch of pods.
    space.AddAccount(internal::RandomId());
    podregd.first.Start();
    AdsClient before(podregd.first.xds_port);
    before.Want(kAssignmentType, {"greeter"});
    const std::string has = before.Next();
    AdsClient after(podregd.second.xds_port);
    after.version = before.version;
    after.Want(kAssignmentType, {"greeter"});
    return after.Next() == has;
  };
  podregd.second.path.Freeze();
  podregd.first.process.reset();
  CHECK(come_from_a_new_list());
  // No object of a list shows a delete.
  podregd.first.process.reset();
  space.DeletePod("goes");
  CHECK_FALSE(come_from_a_new_list());
}

TEST_CASE_METHOD(Moving, "a client that is ahead gets new names, and later its own", "[replicas]") {
  AddEverywhere("old");
  podregd.second.path.Freeze();
  const std::string address = Add("new", "1", {}).address;
  AdsClient before(podregd.first.xds_port);
  before.Want(kAssignmentType, {"greeter"});
  while (!Contains(before.Next(), address)) {
  }
  const std::string position = before.version.substr(before.version.find('/'));
  AdsClient after(podregd.second.xds_port);
  // It has moved so often that it is left in peace for a while.
  after.version = "9" + position;
  after.Want(kAssignmentType, {"greeter"});
  CHECK(after.Next().empty());
  after.Want(kAssignmentType, {"greeter", "other"});
  CHECK(after.Next() == "other[]");
  CHECK(after.version == "10" + position);
  podregd.second.path.Restore();
  std::string next;
  while ((next = after.Next()) == "other[]") {
  }
  CHECK(Contains(next, address));
}

TEST_CASE_METHOD(Moving, "a replica that lags serves a new target beside routes that it shares",
                 "[replicas]") {
  AddEverywhere("old");
  podregd.second.path.Freeze();
  const bool route_differs = GENERATE(false, true);
  const std::string address =
      Add("new", "2", route_differs ? Metadata{{"podreg.share", "5"}} : Metadata{}).address;
  Await("the pod", [&] { return Contains(podregd.first.Get("/v1/services").body, address); });
  AdsClient after(podregd.second.xds_port);
  for (const char* type : {kClusterType, kListenerType}) {
    AdsClient before(podregd.first.xds_port);
    before.Want(type, {"greeter"});
    CHECK(before.Next() == "greeter");
    after.version = before.version;
    after.Want(type, {"greeter", "other"});
  }
  std::set<std::string> types;
  while (!after.Next().starts_with("ended")) types.insert(after.last_type());
  CHECK(types.contains(kListenerType) == !route_differs);
  // With a second node, the base may be ejected from.
  CHECK(types.contains(kClusterType) == route_differs);
}

TEST_CASE_METHOD(Moving, "no first lookup fails while the replicas restart in turn", "[replicas]") {
  AddEverywhere("only");
  const std::vector stacks = Stacks(Clients::kCpp, space, podregd.xds_port(), podregd.http_port());
  podregd.only = &podregd.first;
  const auto reader =
      Must(OpenRegistry("kubernetes", {.daemon = Cat("http://127.0.0.1:", podregd.http_port())}));
  Must(reader->GetService("greeter"));
  podregd.only = nullptr;
  Recorder<std::string> outcomes;
  std::jthread newcomers([&](const std::stop_token& stop) {
    for (size_t turn = 0; !stop.stop_requested(); ++turn) {
      const Stack& stack = stacks[1 + (turn % 2)];
      const Outcome outcome = Run(stack.With({"greeter", "at-once", "1"}), stack.options);
      outcomes.Add(outcome.out.starts_with("127") ? "" : outcome.out + outcome.err);
      const absl::Status lookup = reader->GetService(Cat("new", turn % 400)).status();
      outcomes.Add(absl::IsNotFound(lookup) ? "" : lookup.ToString());
    }
  });
  for (DaemonReplica* replica : {&podregd.first, &podregd.second}) {
    replica->process->Signal(SIGTERM);
    Await("it to turn unready", [&] { return replica->Get("/readyz").code == 503; });
    CHECK(replica->Get("/v1/services/greeter").code == 200);
    CHECK(replica->process->Wait() == 0);
    replica->Start();
    const size_t so_far = outcomes.all().size();
    Await("more lookups", [&] { return outcomes.all().size() > so_far + 100; });
  }
  newcomers = {};
  Lines failures = outcomes.all();
  std::erase(failures, "");
  CHECK(failures == Lines());
  CHECK(reader->Stats().errors == 0);
}

TEST_CASE("clients that have seen more than a restored etcd still follow it", "[replicas]") {
  ControlPlane cluster;
  std::optional<Space> space(std::in_place, cluster, "shop");
  for (int i = 0; i < 300; ++i) space->AddAccount(Cat("filler", i));
  space->AddPod("lost", Declaring("s", "127.0.0.2"));
  const int xds_port = FreePort();
  const std::string http = Cat("127.0.0.1:", FreePort());
  const Argv argv{BuiltProgram("podregd"),
                  "--kubeconfig",
                  cluster.admin_kubeconfig(),
                  "-n",
                  "shop",
                  "--xds",
                  Cat("127.0.0.1:", xds_port),
                  "--http",
                  http};
  std::optional<Process> daemon(std::in_place, argv);
  Await("podregd", [&] { return Fetch({.url = "http://" + http + "/readyz"}).code == 200; });
  const auto reader = Must(OpenRegistry("kubernetes", {.daemon = "http://" + http}));
  const Watcher watch = Must(reader->Watch({.service = "s"}));
  AdsClient before(xds_port);
  before.Want(kAssignmentType, {"s"});
  CHECK(before.Next() == "s[127.0.0.2:8080]");

  daemon.reset();
  cluster.Wipe();
  space.emplace(cluster, "shop").AddPod("restored", Declaring("s", "127.0.0.3"));
  daemon.emplace(argv);
  CHECK(Contains(NextLine(watch), "create s@1 restored"));
  CHECK(Contains(NextLine(watch), "delete s@1 lost"));
  AdsClient after(xds_port);
  after.version = before.version;
  after.Want(kAssignmentType, {"s"});
  // It is ahead, until the server has been asked.
  CHECK(after.Next().empty());
  CHECK(after.Next() == "s[127.0.0.3:8080]");
}

TEST_CASE_METHOD(WithDaemon, "podregd recovers from a revoked token at the next login",
                 "[replicas]") {
  const std::string path = cluster.Kubeconfig(space.token(), space.name(), relay.url());
  daemon.emplace(Argv{BuiltProgram("podregd"), "--kubeconfig", path, "--xds", "127.0.0.1:0",
                      "--http", Cat("127.0.0.1:", http_port)});
  CHECK(HasMetric("podreg_synced 1"));
  cluster.Call("DELETE", space.Path("serviceaccounts/app"));
  Await("the revocation",
        [&] { return cluster.Try("GET", space.Path("pods"), "", space.token()).code == 401; });
  relay.Cut();
  relay.Restore();
  CHECK(Eventually([&] { return Contains(Get("/v1/health").body, "HTTP 401"); }));
  space.AddAccount("app");
  std::filesystem::rename(cluster.Kubeconfig(space.IssueToken("app"), space.name(), relay.url()),
                          path);
  CHECK(HasMetric("podreg_synced 1"));
}

}  // namespace
}  // namespace podreg::test

// Stock clients lose no call that they would have made without podreg.
#include "test/cluster/plugins/fleet.h"

namespace podreg::test {
namespace {

long CountOf(const Lines& lines, const std::string& line) {
  return std::ranges::count(lines, line);
}

struct Calls : Fleet {
  void ManyAtOnce(Clients which) {
    constexpr long kCalls = 1500;
    Replica& only = Add("a", "1", {});
    for (const Stack& stack : StacksOf(which)) {
      INFO(stack.name);
      only.calls = 0;
      only.holds = true;
      Process client(stack.With({"greeter", "at-once", Cat(kCalls)}), stack.options);
      Await("every call", [&] { return only.calls + FailedCalls(client) == kCalls; });
      only.AnswerHeld();
      client.Wait();
      CHECK(CountOf(client.lines(), only.address) == kCalls);
    }
  }

  void NearStablePodRefuses(Clients which) {
    Add("near", "1", {}, {{"zone", "a"}}).Die();
    const std::string b = Add("b", "1", {}, {{"zone", "b"}}).address;
    const std::string c = Add("c", "1", {}, {{"zone", "c"}}).address;
    const std::string canary = Add("canary", "2", {{"podreg.share", "5"}}, {{"zone", "a"}}).address;
    StartClients(which);
    CHECK(EachMakes(2000, [&](const Lines& replies) {
      return std::abs(CountOf(replies, canary) - 100) <= 60 && CountOf(replies, b) > 700 &&
             CountOf(replies, c) > 700;
    }));
    CHECK(Failures() == Lines());
  }

  // By chance, a right split misses these bounds in one run of a million.
  void ShortLived(Clients which) {
    Add("stable", "1", {});
    Replica& canary = Add("canary", "2", {{"podreg.share", "5"}});
    for (const auto& [share, least, most] : {std::tuple("5", 0, 12), {"50", 5, 35}}) {
      SetOnVersion("2", {{"podreg.share", share}});
      for (const Stack& stack : StacksOf(which)) {
        canary.calls = 0;
        for (int run = 0; run < 40; ++run)
          CHECK_FALSE(
              Contains(MustRun(stack.With({"greeter", "at-once", "1"}), stack.options), "fail"));
        INFO(stack.name << " at " << share << ": " << canary.calls);
        CHECK((least <= canary.calls && canary.calls <= most));
      }
    }
  }

  void GreenDies(Clients which) {
    const std::string blue = Add("blue", "1", {}).address;
    Replica& green = Add("green", "2", {{"podreg.share", "100"}});
    StartClients(which);
    CHECK(Reaches({"green"}, 200));
    CHECK(replicas.at("blue").calls == 0);
    green.Die();
    CHECK(EachMakes(200, [&](const Lines& replies) { return CountOf(replies, blue) == 200; }));
    for (const Process& client : clients) CHECK(FailedCalls(client) <= 1);
  }

  void BaseDies(Clients which) {
    Replica& stable = Add("stable", "1", {});
    const std::string canary = Add("canary", "2", {{"podreg.share", "5"}}).address;
    const Replica& spare = Add("spare", "3", {{"podreg.share", "$(SHARE)"}});
    const Replica& back = Add("back", "4", {{"podreg.share", "0"}});
    StartClients(which);
    CHECK(EachMakes(50, [](const Lines&) { return true; }));
    stable.Die();
    CHECK(EachMakes(200, [&](const Lines& replies) { return CountOf(replies, canary) == 200; }));
    CHECK(spare.calls == 0);
    replicas.at("canary").Die();
    CHECK(EachMakes(200,
                    [&](const Lines& replies) { return CountOf(replies, spare.address) == 200; }));
    CHECK(back.calls == 0);
  }

  void NoSuchService(Clients which) {
    for (const Stack& stack : StacksOf(which)) {
      const Outcome outcome = Run(stack.With({"greeter", "at-once", "1"}), stack.options);
      INFO(stack.name << ": " << outcome.err);
      CHECK(outcome.out == "failed with code 14\n");
      // The others quote nothing that a server can choose.
      if (stack.name.starts_with("C++") || stack.name == "Python")
        CHECK(Contains(outcome.err, "the service 'greeter' has no live node"));
    }
    StartClients(which, {"greeter", "patient", "1"});
    StartClients(which);
    for (auto client = std::next(clients.begin(), std::ssize(clients) / 2); client != clients.end();
         ++client) {
      client->AwaitOutput("failed");
    }
    const std::string address = Add("late", "1", {}).address;
    for (Process& client : clients) client.AwaitOutput(address);
    space.SetReady("late", false);
    clients.erase(clients.begin(), std::next(clients.begin(), std::ssize(clients) / 2));
    CHECK(EachMakes(5, [](const Lines& replies) { return replies[0].starts_with("failed"); }));
    space.SetReady("late", true);
    CHECK(Reaches({"late"}, 50));
    CHECK(HasMetric("podreg_xds_rejections_total 0"));
  }

  void OddVersions(Clients which) {
    Add("stable", "a\"b\\", {});
    Add("first", "1 | é%22", {{"podreg.share", "30"}});
    Add("long", Repeat("v", 600) + "1", {{"podreg.share", "20"}});
    Add("longer", Repeat("v", 600) + "2", {{"podreg.share", "10"}});
    StartClients(which);
    CHECK(Reaches({"first", "long", "longer", "stable"}, 2000));
    CHECK(Failures() == Lines());
  }
};

PODREG_TEST_EVERY_CLIENT(Calls, ManyAtOnce, "1500 open calls are all served", "[calls]")
PODREG_TEST_EVERY_CLIENT(Calls, NearStablePodRefuses, "a near pod that refuses floods no canary",
                         "[calls]")
PODREG_TEST_EVERY_CLIENT(Calls, ShortLived, "processes that make one call keep the split",
                         "[calls]")
PODREG_TEST_EVERY_CLIENT(Calls, GreenDies,
                         "blue takes the calls of a green that is dead but listed", "[calls]")
PODREG_TEST_EVERY_CLIENT(Calls, BaseDies, "a dead base turns to the canary and then to a spare",
                         "[calls]")
PODREG_TEST_EVERY_CLIENT(Calls, NoSuchService, "a service with no node says so and recovers",
                         "[calls]")
PODREG_TEST_EVERY_CLIENT(Calls, OddVersions, "a version may be any text", "[calls]")

TEST_CASE_METHOD(Calls, "5000 channels in a row work beside one that is kept", "[calls]") {
  const std::string address = Add("a", "1", {}).address;
  space.AddPod("kept");
  Must(space.Open("kept")->Register({.name = "kept", .nodes = {{.address = address}}}));
  StartClients(Clients::kCpp, {"greeter", "churn", "5000"});
  for (Process& client : clients) {
    CHECK(Eventually([&] { return !client.Running() || FailedCalls(client) > 0; }, 400s));
    CHECK(CountOf(client.lines(), address) == 5001);
  }
  CHECK(Failures() == Lines());
}

TEST_CASE_METHOD(Calls, "a client that was idle through a rollout fails no call", "[calls]") {
  Greeters greeters(space);
  const std::string old = greeters.Start("old", "1");
  Await("the old pod", [&] { return Run(InCluster::Podreg({"get", "greeter"})).code == 0; });
  // One calls in each second, up to and past the end of the drain.
  const Stack over_xds = StacksOf(Clients::kCpp).back();
  const Argv idle{"greeter", "idle", "10000"};
  for (int i = 0; i < 17; ++i) clients.emplace_back(over_xds.With(idle), over_xds.options);
  StartClients(Clients::kCpp, idle);
  for (Process& client : clients) client.AwaitOutput(old);
  const std::string fresh = greeters.Start("new", "2");
  Await("the new pod", [&] { return Contains(Get("/v1/services/greeter").body, "127.0.0.3"); });
  greeters.BeginToTerminate("old");
  for (const Process& client : clients) {
    std::this_thread::sleep_for(1s);
    client.Signal(SIGUSR1);
  }
  for (const Process& client : clients)
    Await("its call", [&] { return client.lines().size() == 2; });
  CHECK(clients.back().lines().back() == fresh);
  CHECK(Failures() == Lines());
}

TEST_CASE_METHOD(Calls, "a rollout just after an outage of the API server fails no call",
                 "[calls]") {
  Greeters greeters(space);
  const std::string old = greeters.Start("old", "1");
  Await("the old pod", [&] { return Run(InCluster::Podreg({"get", "greeter"})).code == 0; });
  for (Stack& stack : StacksOf(Clients::kCpp)) {
    if (stack.options.env.contains("KUBECONFIG"))
      stack.options.env["KUBECONFIG"] =
          cluster.Kubeconfig(space.token(), space.name(), relay.url());
    clients.emplace_back(stack.With({"greeter", "steady", "10000"}), stack.options)
        .AwaitOutput(old);
  }
  relay.Cut();
  // Long enough for any delay between retries to have reached its limit.
  std::this_thread::sleep_for(20s);
  relay.Restore();
  const std::string fresh = greeters.Start("new", "2");
  // As a rolling update does. The clients may not have heard of it.
  Await("the new pod",
        [&] { return Contains(Run(InCluster::Podreg({"get", "greeter"})).out, "/new "); });
  greeters.Terminate({"old"});
  CHECK(EachMakes(100, [&](const Lines& replies) { return CountOf(replies, fresh) == 100; }));
  CHECK(Failures() == Lines());
}

}  // namespace
}  // namespace podreg::test

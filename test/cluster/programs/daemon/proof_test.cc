// A busy day for one service, with every setting at its default.
#include <future>
#include <list>

#include "test/cluster/plugins/stacks.h"
#include "test/cluster/programs/daemon/replica_set.h"
#include "test/support/greeters.h"

namespace podreg::test {
namespace {

struct BusyDay : InCluster {
  Greeters greeters{space};
  ReplicaSet podregd{space};
  std::map<std::string, Process> clients;
  // What each pod answers.
  Strings replies;

  void Start(const std::string& pod, const std::string& zone, const std::string& version = "1",
             const std::string& share = "") {
    replies[pod] = greeters.Start(pod, version, share, zone);
    Await(pod, [&] { return Contains(Run(Podreg({"get", "greeter"})).out, "/" + pod + " "); });
  }

  // Each client's next `count` calls.
  std::map<std::string, Lines> NextCalls(size_t count) const {
    std::map<std::string, size_t> before;
    for (const auto& [name, client] : clients) before[name] = client.lines().size();
    std::map<std::string, Lines> calls;
    for (const auto& [name, client] : clients) {
      Lines& lines = calls[name];
      REQUIRE(Eventually(
          [&, &name = name, &client = client] {
            std::this_thread::sleep_for(100ms);
            return (lines = client.lines()).size() >= before[name] + count;
          },
          200s));
      lines = {lines.begin() + static_cast<long>(before[name]),
               lines.begin() + static_cast<long>(before[name] + count)};
    }
    return calls;
  }

  void AwaitCallsTo(const std::string& pod) {
    for (auto& [name, client] : clients) client.AwaitOutput(replies.at(pod) + "\n");
  }

  // Over 6,000 calls, 3 points are more than 4.6 standard deviations.
  void CheckSplit() const {
    constexpr size_t kCalls = 6000;
    const std::string route = MustRun(Podreg({"route", "greeter", "--zone", "a", "-o", "json"}));
    for (const auto& [name, calls] : NextCalls(kCalls)) {
      for (int i = 0; !JsonAt(route, Cat(i)).empty(); ++i) {
        const std::string pod = JsonAt(route, Cat(i, "/pod"));
        const double measured =
            static_cast<double>(std::ranges::count(calls, replies.at(pod))) / kCalls;
        const double planned = std::stod(JsonAt(route, Cat(i, "/share")));
        INFO(name << ", " << pod << ": " << measured << " for " << planned);
        CHECK(std::abs(measured - planned) <= .03);
      }
    }
  }

  void CheckFailures(long most) const {
    for (const auto& [name, client] : clients) {
      INFO(name << ", of " << client.lines().size() << " calls: " << client.err().substr(0, 2000));
      CHECK(FailedCalls(client) <= most);
    }
  }

  void Live(Clients which) {
    for (const char* pod : {"a0", "b0", "b1", "c0", "c1"}) Start(pod, std::string(1, pod[0]));
    for (const Stack& stack : Stacks(which, space, podregd.xds_port(), podregd.http_port()))
      clients.try_emplace(stack.name, stack.With({"greeter", "steady", "10000"}), stack.options);
    AwaitCallsTo("a0");

    std::atomic<bool> done = false;
    std::promise<void> restarted;
    const std::jthread operator_thread([&](const std::stop_token& stop) {
      try {
        for (int turn = 0; turn < 4 || !(done || stop.stop_requested()); ++turn) {
          (turn % 2 == 0 ? podregd.first : podregd.second).Restart();
          // As a rolling update does, it waits for the Service to have the new one.
          std::this_thread::sleep_for(1s);
        }
        restarted.set_value();
      } catch (...) {
        restarted.set_exception(std::current_exception());
      }
      // The processes that it has started end with it.
      while (!stop.stop_requested()) std::this_thread::sleep_for(10ms);
    });
    std::string near = "a0";
    for (int round = 0; round < 20; ++round) {
      const std::string canary = Cat("canary", round);
      Start(canary, round % 2 == 0 ? "a" : "b", Cat(2 + (round % 7)), round % 3 == 0 ? "50" : "10");
      AwaitCallsTo(canary);
      if (round % 4 == 1) greeters.BeginToTerminate(near);
      if (round % 4 == 3) {
        Start(near = Cat("a", round), "a");
        AwaitCallsTo(near);
      }
      NextCalls(300);
      if (round == 9 || round == 19) CheckSplit();
      greeters.BeginToTerminate(canary);
    }
    done = true;
    restarted.get_future().get();
    CheckFailures(0);

    // Each client has one call in flight.
    Start("last", "b", "9", "30");
    AwaitCallsTo("last");
    long killed = 0;
    for (const std::string& pod : {near, std::string("last"), std::string("b0")}) {
      greeters.Kill(pod);
      NextCalls(300);
      CheckFailures(++killed);
    }
    for (const DaemonReplica* replica : {&podregd.first, &podregd.second})
      CHECK(replica->Metric("podreg_xds_rejections_total") == 0);
    for (const auto& [name, client] : clients)
      WARN(name << ": " << client.lines().size() << " calls, " << FailedCalls(client)
                << " lost to kills");
  }
};

PODREG_TEST_EVERY_CLIENT(BusyDay, Live, "no call fails through canaries and restarts", "[proof]")

}  // namespace
}  // namespace podreg::test

// Stock clients follow a policy: in process, as readers and over xDS.
#include "test/cluster/plugins/fleet.h"

namespace podreg::test {
namespace {

struct Directing : Fleet {
  void Direct(Argv arguments) const {
    arguments.insert(arguments.begin(), {BuiltProgram("podreg"), "--kubeconfig",
                                         cluster.admin_kubeconfig(), "-n", space.name()});
    MustRun(arguments);
  }

  void ThroughARelease(Clients which) {
    Add("a", "1", {}, {{"zone", "a"}});
    Add("b", "1", {}, {{"zone", "b"}});
    Direct({"split", "greeter", "2=0"});
    const Replica& canary = Add("c", "2", {});
    StartClients(which);
    CHECK(Reaches({"a"}, 200));
    Direct({"policy", "greeter", "zones=off"});
    CHECK(Reaches({"a", "b"}, 1000));
    CHECK(canary.calls == 0);
    Direct({"split", "greeter", "2=30"});
    CHECK(Reaches({"a", "b", "c"}, 1500));
    Direct({"abort", "greeter", "2"});
    CHECK(Reaches({"a", "b"}, 1000));
    const Replica& later = Add("d", "2", {});
    CHECK(Reaches({"a", "b"}, 1000));
    CHECK(later.calls == 0);
    Direct({"promote", "greeter", "2"});
    CHECK(Reaches({"c", "d"}, 1000));
    Direct({"abort", "greeter", "2"});
    CHECK(Reaches({"a", "b"}, 1000));
    CHECK(Failures() == Lines());
  }

  void ThroughAWarmup(Clients which) {
    Add("old", "1", {});
    const std::string address = Add("new", "1", {}).address;
    cluster.Call(
        "PATCH", space.Path("pods/new/status"),
        R"({"status":{"conditions":[{"type":"Ready","status":"True","lastTransitionTime":"2100-01-01T00:00:00Z"}]}})");
    Direct({"policy", "greeter", "warmup=4h"});
    StartClients(which);
    CHECK(Reaches({"new", "old"}, 1000));
    CHECK(Contains(Podreg({"route", "greeter"}), "weight 0.1 of 1.1, as it is warming up"));
    Direct({"policy", "greeter", "warmup=12s"});
    CHECK(EachMakes(500, [&](const Lines& replies) {
      return std::abs(std::ranges::count(replies, address) - 250) < 10;
    }));
    CHECK(Failures() == Lines());
  }

  void ThroughFailures(Clients which) {
    Add("well", "1", {});
    Replica& sick = Add("sick", "2", {{"podreg.retries", "0"}});
    Direct({"policy", "greeter", "retries=4", "eject=off"});
    sick.fails = true;
    StartClients(which);
    const auto none_fails = [](const Lines& replies) {
      return std::ranges::none_of(replies,
                                  [](const std::string& one) { return one.starts_with("failed"); });
    };
    CHECK(EachMakes(40, none_fails));
    // In a group of its own a retry finds no other node, so only ejection helps.
    Direct({"split", "greeter", "2=50"});
    // Two of the intervals at which a client would eject.
    const Deadline judged = After(11s);
    Direct({"policy", "greeter", "retries=0"});
    CHECK(EachMakes(40, [&](const Lines& replies) {
      return RealClock()->Now() > judged && !none_fails(replies);
    }));
    Direct({"policy", "greeter", "eject=90"});
    CHECK(EachMakes(200, none_fails));
    for (const Process& client : clients) CHECK_FALSE(Contains(client.err(), "xds error"));
  }
};

PODREG_TEST_EVERY_CLIENT(Directing, ThroughARelease, "calls follow split, abort and promote",
                         "[directing]")
PODREG_TEST_EVERY_CLIENT(Directing, ThroughAWarmup, "a warm-up ends by itself under a wrong clock",
                         "[directing]")
PODREG_TEST_EVERY_CLIENT(Directing, ThroughFailures, "a policy sets retries and ejection",
                         "[directing]")

}  // namespace
}  // namespace podreg::test

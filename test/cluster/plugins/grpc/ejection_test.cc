// Which nodes stock clients leave out, and which they must keep.
#include "test/cluster/plugins/fleet.h"

namespace podreg::test {
namespace {

struct Ejection : Fleet {
  bool NoneFailsFor(size_t calls) const {
    return EachMakes(calls, [](const Lines& replies) {
      return std::ranges::none_of(replies, [](const auto& one) { return one.starts_with("fail"); });
    });
  }

  // Calls go on meanwhile, and a client judges its nodes every 5 or 7 s.
  void Watch(std::chrono::seconds time) const {
    std::this_thread::sleep_for(time);
    REQUIRE(EachMakes(1, [](const Lines&) { return true; }));
  }

  Replica& AddThreeZones() {
    Add("b", "1", {}, {{"zone", "b"}});
    Add("c", "1", {}, {{"zone", "c"}});
    return Add("near", "1", {}, {{"zone", "a"}});
  }

  // A caller whose calls take their whole deadline of 495 ms makes 2 a second.
  void NearPodHangs(Clients which) {
    Replica& near = AddThreeZones();
    if (GENERATE(false, true)) SetOnVersion("1", {{"podreg.eject", "50"}, {"podreg.retries", "2"}});
    StartClients(which, {"greeter", "steady", "495"});
    CHECK(Reaches({"near"}, 50));
    std::vector<size_t> before;
    for (const Process& client : clients) before.push_back(client.lines().size());
    near.holds = true;
    CHECK(NoneFailsFor(200));
    size_t index = 0;
    for (const Process& client : clients) CHECK(FailedCalls(client, before[index++]) <= 30);
  }

  void NearPodAndCanaryFail(Clients which) {
    AddThreeZones().fails = true;
    Add("canary", "2", {{"podreg.share", "20"}}).fails = true;
    StartClients(which);
    CHECK(NoneFailsFor(500));
  }

  // Every node answers, if only with an error, and must be called again as soon as it is well.
  void AllFail(Clients which) {
    Add("blue", "1", {}).finds_nothing = 1;
    Add("green", "2", {{"podreg.share", "100"}}).finds_nothing = 1;
    StartClients(which);
    Watch(17s);
    CHECK(replicas.at("blue").calls > 0);
    for (const Process& client : clients) CHECK_FALSE(Contains(client.out(), "code 14"));
  }

  void OrdinaryErrors(Clients which) {
    for (const char* pod : {"a", "b", "c", "d"})
      Add(pod, "1", {{"podreg.eject", "50"}}).finds_nothing = .1;
    // Among few calls, chance gives many failures.
    StartClients(which, {"greeter", "slow", "10000"});
    for (Process& client : clients) client.AwaitOutput(replicas.at("d").address);
    Watch(60s);
    // In a round robin, a node that is out for 30 s would fall far behind.
    for (const Process& client : clients) {
      const Lines lines = client.lines();
      for (const auto& [pod, replica] : replicas) {
        const auto part = static_cast<double>(std::ranges::count(lines, replica.address)) /
                          static_cast<double>(lines.size());
        CHECK(std::abs(part - .225) < .03);
      }
    }
  }
};

PODREG_TEST_EVERY_CLIENT(Ejection, NearPodHangs, "2 calls a second leave a pod that hangs",
                         "[ejection]")
PODREG_TEST_EVERY_CLIENT(Ejection, NearPodAndCanaryFail,
                         "calls leave a zone's and a canary's only pod", "[ejection]")
PODREG_TEST_EVERY_CLIENT(Ejection, AllFail, "an error that all nodes give never ejects the last",
                         "[ejection]")
PODREG_TEST_EVERY_CLIENT(Ejection, OrdinaryErrors, "a tenth of NOT_FOUND ejects none in a minute",
                         "[ejection]")

}  // namespace
}  // namespace podreg::test

// The costs that must not grow with a service, each against its reference in the same run. The
// memory backend runs the same code for these as the Kubernetes one.
#include <malloc.h>
#include <podreg/registry/memory.h>
#include <podreg/registry/selector.h>

#include <algorithm>
#include <cstdio>
#include <functional>
#include <thread>

#include "client/base/hash.h"
#include "client/base/strings.h"
#include "registry/services/slice_map.h"

namespace podreg {
namespace {

using SteadyClock = std::chrono::steady_clock;
using std::chrono::microseconds;

constexpr int kLarge = 5000;

void Require(bool holds, const char* what) {
  if (!holds) throw std::runtime_error(what);
}

// One service, with a pod for each node.
struct Fleet {
  explicit Fleet(int nodes) {
    for (int pod = 0; pod < nodes; ++pod) Add(pod);
  }

  static std::string Pod(int number) {
    return "orders-7d9f8b6c5d-" + std::to_string(100'000 + number);
  }

  void Add(int pod, const std::string& version = "1") const {
    const Service service{
        .name = "orders",
        .version = version,
        .nodes = {{.address = ":8080", .metadata = {{"protocol", "grpc"}, {"zone", "a"}}}}};
    Require(cluster.AddPod(Pod(pod)).value()->Register(service).ok(), "a registration failed");
  }

  void SetReady(int pod, bool ready) const {
    Require(cluster.SetReady(Pod(pod), ready).ok(), "no such pod");
  }

  Selector Select(const SelectorOptions& options = {}) const {
    return Selector::Create(registry, "orders", options).value();
  }

  MemoryCluster cluster;
  std::shared_ptr<Registry> registry = cluster.AddPod("reader").value();
};

// Times `measured` and `reference` in turns, and prints the medians for one call.
void Compare(const char* title, int calls, const std::function<void(int)>& measured,
             const char* against, const std::function<void(int)>& reference) {
  constexpr size_t kRounds = 21;
  std::array<std::array<double, kRounds>, 2> times{};
  for (size_t turn = 0; turn < 2 * kRounds; ++turn) {
    const auto& step = turn % 2 == 0 ? measured : reference;
    const Deadline start = SteadyClock::now();
    for (int call = 0; call < calls; ++call) step(call);
    times[turn % 2][turn / 2] =
        std::chrono::duration<double, std::micro>(SteadyClock::now() - start).count() / calls;
  }
  for (auto& sample : times) std::ranges::sort(sample);
  const double ours = times[0][kRounds / 2];
  const double theirs = times[1][kRounds / 2];
  std::printf("%-52s%9.3f us%7.2f x %s (%.3f us)\n", title, ours, ours / theirs, against, theirs);
}

void ChangesAndPicks(const Fleet& large, const Fleet& small) {
  const auto compare = [&](const char* title, const SelectorOptions& options,
                           const std::function<int(int call, int nodes)>& pod) {
    const auto step = [&](const Fleet& fleet, int nodes) {
      return [&fleet, &pod, nodes, selector = fleet.Select(options)](int call) {
        fleet.SetReady(pod(call / 2, nodes), call % 2 == 1);
        Require(selector.Pick().ok(), "a pick failed");
      };
    };
    Compare(title, 400, step(large, kLarge), "that at 5 nodes", step(small, 5));
  };
  const auto any = [](int call, int nodes) { return call * 37 % nodes; };
  compare("a change and the first pick after it", {}, any);
  compare("  at random", {.strategy = Strategy::kRandom}, any);
  compare("  the pod that gives the version's metadata", {},
          [](int /*call*/, int /*nodes*/) { return 0; });
  large.Add(kLarge, "2");
  small.Add(5, "2");
  compare("  a version's only pod", {}, [](int /*call*/, int nodes) { return nodes; });
  large.SetReady(kLarge, false);
}

// A pick is made if it starts before the second that it is due in has ended.
void PicksDuringChanges(const Fleet& fleet) {
  constexpr int kSeconds = 3;
  const Selector selector = fleet.Select();
  Require(selector.Pick().ok(), "a pick failed");
  const Deadline start = SteadyClock::now();
  std::jthread changes([&] {
    for (int change = 0; change < 200 * kSeconds; ++change) {
      std::this_thread::sleep_until(start + (change * microseconds(5000)));
      fleet.SetReady(change / 2 * 7, change % 2 == 1);
    }
  });
  int late = 0;
  SteadyClock::duration longest{};
  for (int pick = 0; pick < 10'000 * kSeconds; ++pick) {
    const Deadline due = start + (pick * microseconds(100));
    while (SteadyClock::now() < due) {
    }
    const Deadline began = SteadyClock::now();
    if (began >= start + std::chrono::seconds(1 + (pick / 10'000))) ++late;
    Require(selector.Pick().ok(), "a pick failed");
    longest = std::max(longest, SteadyClock::now() - began);
  }
  std::printf("%-52s%9.1f %% are made; the longest takes %.0f us\n",
              "10,000 picks a second, during 200 changes a second",
              100 - (late / (100. * kSeconds)),
              std::chrono::duration<double, std::micro>(longest).count());
}

void FilterThatMatchesNothing(const Fleet& fleet) {
  const Selector none = fleet.Select({.metadata = {{"zone", "b"}}});
  const Selector all = fleet.Select({.metadata = {{"zone", "a"}}});
  Compare(
      "a pick whose filter matches nothing", 20'000,
      [&](int /*call*/) { Require(!none.Pick().ok(), "a filter matched"); }, "one that matches",
      [&](int /*call*/) { Require(all.Pick().ok(), "a pick failed"); });
}

// The reference ranks the nodes as release 0.1 did, and every key must get the same one.
void ConsistentHash(const Fleet& fleet) {
  using internal::Scramble, internal::StableHash;
  const Selector selector = fleet.Select({.strategy = Strategy::kConsistentHash});
  const Snapshot snapshot = fleet.registry->GetService("orders").value();
  // As large as that release's.
  struct Candidate {
    uint64_t hash;
    const Node* node;
    std::array<char, 32> rest{};
  };
  std::vector<Candidate> nodes;
  for (const Node& node : snapshot[0].nodes) nodes.push_back({StableHash(node.id), &node});
  std::vector<std::string> chosen(500);
  Compare(
      "a consistent-hash pick", 500,
      [&](int key) {
        chosen[static_cast<size_t>(key)] = selector.Pick(std::to_string(key)).value().node().id;
      },
      "release 0.1's search",
      [&](int key) {
        const uint64_t hash = StableHash(std::to_string(key));
        const auto best = std::ranges::max_element(
            nodes, {}, [hash](const auto& node) { return Scramble(hash ^ node.hash); });
        Require(best->node->id == chosen[static_cast<size_t>(key)], "a key went to another node");
      });
}

// A Service whose slices have 100 endpoints each, from their JSON text to its snapshot.
class SlicedService {
 public:
  explicit SlicedService(int slices) {
    std::vector<ObjectPtr> all;
    all.reserve(static_cast<size_t>(slices));
    for (int slice = 0; slice < slices; ++slice) all.push_back(Slice(slice, true));
    store_->Replace(std::move(all));
  }

  void SetFirstReady(bool ready) {
    const Snapshot before = index_.Get("web");
    store_->Put(ready ? ready_ : unready_);
    Require(!before.IsCurrent(), "a slice's event changed nothing");
  }

 private:
  static ObjectPtr Slice(int number, bool first_ready) {
    std::string json = R"({"addressType":"IPv4","ports":[{"port":80}],"endpoints":[)";
    for (int host = 1; host <= 100; ++host) {
      json += internal::Cat(
          R"({"addresses":["127.1.)", number, ".", host, R"("],"conditions":{"ready":)",
          host > 1 || first_ready ? "true" : "false", host < 100 ? "}}," : "}}]}");
    }
    const std::string name = internal::Cat("web-", number);
    return std::make_shared<const Object>(
        ObjectFields{.namespace_name = "shop",
                     .name = name,
                     .labels = {{internal::kServiceNameLabel, "web"}},
                     .json = json});
  }

  const ObjectPtr ready_ = Slice(0, true);
  const ObjectPtr unready_ = Slice(0, false);
  internal::Index index_{{}, std::make_shared<internal::Counters>()};
  internal::SliceMap map_{index_, RealClock()};
  const std::shared_ptr<internal::SliceStore> store_ =
      std::make_shared<internal::SliceStore>(internal::NewSliceDecoder());
  const internal::SliceStore::Attachment attachment_{
      store_, {.on_changes = [this](auto changes, auto cause) { map_.Apply(changes, cause); }}};
};

void SliceEvents() {
  SlicedService large(kLarge / 100);
  SlicedService small(1);
  Compare(
      "an event of one EndpointSlice of 100", 100,
      [&](int call) { large.SetFirstReady(call % 2 == 1); }, "that in a Service of one slice",
      [&](int call) { small.SetFirstReady(call % 2 == 1); });
}

// Each choice is from another moment, and every node is replaced before they are let go.
void HeldChoices(const Fleet& fleet) {
  constexpr int kHeld = 20;
  const Selector selector = fleet.Select();
  std::vector<Choice> held;
  for (int pod = 0; pod < 2 * kLarge; ++pod) {
    fleet.Add(kLarge + 1 + pod);
    Require(fleet.cluster.RemovePod(Fleet::Pod(pod < kLarge ? pod : pod + 1)).ok(), "no such pod");
    Choice choice = selector.Pick().value();
    if (pod < kLarge && pod % (kLarge / kHeld) == 0) held.push_back(std::move(choice));
  }
  const auto in_use = [] { return static_cast<double>(mallinfo2().uordblks + mallinfo2().hblkhd); };
  Choice last = std::move(held.back());
  const double before = in_use();
  held = std::vector<Choice>();
  std::printf("%-52s%9.1f KiB\n", "memory that a held Choice pins",
              (before - in_use()) / (kHeld - 1) / 1024);
  Require(std::ranges::count(last.service().nodes, last.node()) == 1, "service() lacks the node");
}

}  // namespace
}  // namespace podreg

int main() try {
  const podreg::Fleet large(podreg::kLarge);
  std::printf("\none service of %d nodes\n", podreg::kLarge);
  podreg::ChangesAndPicks(large, podreg::Fleet(5));
  podreg::PicksDuringChanges(large);
  podreg::FilterThatMatchesNothing(large);
  podreg::ConsistentHash(large);
  podreg::SliceEvents();
  podreg::HeldChoices(large);
} catch (const std::exception& error) {
  (void)std::fprintf(stderr, "%s\n", error.what());
  return 1;
}

// Lookups and picks against a hash map behind a mutex. The memory backend runs the same code for
// these as the Kubernetes one. The argument is the number of nodes.
#include <benchmark/benchmark.h>
#include <podreg/registry/memory.h>
#include <podreg/registry/selector.h>

#include <cstdlib>
#include <mutex>

#include "absl/container/flat_hash_map.h"

namespace {
thread_local size_t allocations = 0;
}  // namespace

// Not inlined, or GCC takes the pair for a mismatch of new and free.
[[gnu::noinline]] void* operator new(size_t size) {
  ++allocations;
  if (void* memory = std::malloc(size)) return memory;
  throw std::bad_alloc();
}
[[gnu::noinline]] void operator delete(void* memory) noexcept { std::free(memory); }
[[gnu::noinline]] void operator delete(void* memory, size_t /*size*/) noexcept {
  std::free(memory);
}

namespace podreg {
namespace {

std::string NameFor(int64_t nodes) { return "orders-" + std::to_string(nodes); }

// A hundred services, of which two are looked up.
struct World {
  World() {
    for (int64_t nodes : {5, 5000}) {
      Service service{.name = NameFor(nodes)};
      for (int64_t node = 1; node <= nodes; ++node) {
        service.nodes.push_back({.id = "node-" + std::to_string(node),
                                 .address = "127.0.0.1:" + std::to_string(node),
                                 .metadata = {{"zone", "a"}}});
        if (service.nodes.size() < 500 && node < nodes) continue;
        Add(service);
        service.nodes.clear();
      }
    }
    for (int other = 100; other < 198; ++other)
      Add({.name = NameFor(other), .nodes = {{.address = ":1"}}});
  }

  void Add(const Service& service) {
    const std::string pod = "pod-" + std::to_string(pods++);
    if (!cluster.AddPod(pod).value()->Register(service).ok()) std::abort();
    pod_of[service.name] = pod;
    benchmark::DoNotOptimize(registry->GetService(service.name));
  }

  MemoryCluster cluster;
  std::shared_ptr<Registry> registry = cluster.AddPod("reader").value();
  int pods = 0;
  std::mutex mutex;
  absl::flat_hash_map<std::string, std::string> pod_of;
};

World& TheWorld() {
  static World world;
  return world;
}

// `step` returns whether it worked.
template <typename Step>
void Measure(benchmark::State& state, Step step) {
  bool worked = step();
  const size_t before = allocations;
  for ([[maybe_unused]] auto iteration : state) {
    worked &= step();
    benchmark::ClobberMemory();
  }
  const size_t made = allocations - before;
  state.counters["allocations"] = static_cast<double>(made);
  if (!worked) state.SkipWithError("a lookup failed");
}

void MutexAndHashMap(benchmark::State& state) {
  World& world = TheWorld();
  const std::string name = NameFor(state.range());
  Measure(state, [&] {
    const std::lock_guard lock(world.mutex);
    return world.pod_of.find(name) != world.pod_of.end();
  });
}

// The same picks with a cluster for each thread: what the machine itself charges for the second.
void PickerPickSharingNothing(benchmark::State& state) {
  const auto registry = OpenRegistry("memory").value();
  if (!registry->Register({.name = "s", .nodes = {{.address = ":1"}, {.address = ":2"}}}).ok())
    std::abort();
  Picker picker = Selector::Create(registry, "s").value().NewPicker();
  Measure(state, [&] { return picker.Pick().ok(); });
}

void GetService(benchmark::State& state) {
  Registry& registry = *TheWorld().registry;
  const std::string name = NameFor(state.range());
  Measure(state, [&] { return registry.GetService(name).ok(); });
}

template <Strategy kStrategy>
void SelectorPick(benchmark::State& state) {
  const Selector selector =
      Selector::Create(TheWorld().registry, NameFor(state.range()), {.strategy = kStrategy})
          .value();
  Measure(state, [&] { return selector.Pick("key").ok(); });
}

// The threads share one selector, and each has its picker.
template <Strategy kStrategy>
void PickerPick(benchmark::State& state) {
  const auto make = [](int64_t nodes) {
    return Selector::Create(TheWorld().registry, NameFor(nodes), {.strategy = kStrategy}).value();
  };
  static const Selector small = make(5);
  static const Selector large = make(5000);
  Picker picker = (state.range() == 5 ? small : large).NewPicker();
  Measure(state, [&] { return picker.Pick().ok(); });
}

// The memory backend, with somewhere to count calls if `counts`, as through podregd.
class CountingRegistry final : public Registry, public CallSink {
 public:
  explicit CountingRegistry(bool counts) : counts_(counts) {}

  absl::Status Register(const Service& service) override { return inner_.Register(service); }
  absl::Status Deregister(const Service& service) override { return inner_.Deregister(service); }
  absl::StatusOr<Snapshot> GetService(std::string_view name) override {
    return inner_.GetForCalls(name);
  }
  absl::StatusOr<std::vector<Service>> ListServices() override { return inner_.ListServices(); }
  absl::StatusOr<Watcher> Watch(const WatchOptions& options) override {
    return inner_.Watch(options);
  }
  std::shared_ptr<CallSink> Calls() override {
    return {shared_from_this(), counts_ ? this : nullptr};
  }
  std::shared_ptr<CallCounter> CounterFor(const CallSeries& /*series*/) override {
    return std::make_shared<CallCounter>();
  }

 private:
  Registry& inner_ = *TheWorld().registry;
  const bool counts_;
};

// The arguments are whether calls are counted, and whether each pick is reported on.
void CountedPick(benchmark::State& state) {
  const auto registry = std::make_shared<CountingRegistry>(state.range(0) == 1);
  const Selector selector = Selector::Create(registry, NameFor(5)).value();
  const bool reports = state.range(1) == 1;
  Measure(state, [&] {
    const absl::StatusOr<Choice> choice = selector.Pick();
    if (reports) choice->ReportSuccess();
    return choice.ok();
  });
}

// It builds the snapshot's versions.
void FirstReadAfterChange(benchmark::State& state) {
  World& world = TheWorld();
  const std::string name = NameFor(state.range());
  for ([[maybe_unused]] auto iteration : state) {
    for (const bool ready : {false, true})
      world.cluster.SetReady(world.pod_of[name], ready).IgnoreError();
    const auto start = std::chrono::steady_clock::now();
    if (world.registry->GetService(name).value().size() != 1) std::abort();
    state.SetIterationTime(
        std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count());
  }
}

// Removes every given node of an entry but one.
void DeregisterNodes(benchmark::State& state) {
  const auto registry = OpenRegistry("memory").value();
  Service service{.name = "s"};
  for (int64_t node = 0; node <= state.range(); ++node) {
    service.nodes.push_back({.id = std::to_string(node), .address = "h:1"});
  }
  Service given = service;
  given.nodes.pop_back();
  for ([[maybe_unused]] auto iteration : state) {
    if (!registry->Register(service).ok()) std::abort();
    const auto start = std::chrono::steady_clock::now();
    if (!registry->Deregister(given).ok()) std::abort();
    state.SetIterationTime(
        std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count());
  }
}

void Sizes(benchmark::internal::Benchmark* benchmark) { benchmark->Arg(5)->Arg(5000); }

BENCHMARK(DeregisterNodes)->Arg(300)->Arg(3000)->UseManualTime()->Iterations(10);
BENCHMARK(MutexAndHashMap)->Apply(Sizes);
BENCHMARK(GetService)->Apply(Sizes);
BENCHMARK(SelectorPick<Strategy::kRoundRobin>)->Apply(Sizes);
BENCHMARK(SelectorPick<Strategy::kRandom>)->Apply(Sizes);
BENCHMARK(SelectorPick<Strategy::kConsistentHash>)->Apply(Sizes);
BENCHMARK(CountedPick)->ArgsProduct({{0, 1}, {0, 1}})->ArgNames({"counted", "reported"});
BENCHMARK(PickerPickSharingNothing)->Threads(1)->Threads(2);
BENCHMARK(PickerPick<Strategy::kRoundRobin>)->Apply(Sizes)->Threads(1)->Threads(2);
BENCHMARK(PickerPick<Strategy::kRandom>)->Apply(Sizes)->Threads(1)->Threads(2);
BENCHMARK(FirstReadAfterChange)->Apply(Sizes)->UseManualTime()->Iterations(100);

}  // namespace
}  // namespace podreg

BENCHMARK_MAIN();

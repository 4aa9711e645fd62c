#include "test/support/deployment_contract.h"
#include "watcher/delivery/backlog.h"
#include "watcher/delivery/store_feed.h"

namespace podreg::test {
namespace {

class MemoryDeployments final : public DeploymentWorld {
 public:
  DeploymentCache cache() const override { return cache_; }
  void Set(const Deployment& deployment) override { cache_.Set(deployment); }
  void Remove(const std::string& name) override { cache_.Remove(name); }

 private:
  MemoryDeploymentCache cache_;
};

ObjectPtr Make(const std::string& name, const std::string& uid, int version, int replicas = 0) {
  return std::make_shared<const Object>(ObjectFields{
      .name = name, .uid = uid, .resource_version = Cat(version), .replicas = replicas});
}

struct Delivered {
  std::shared_ptr<internal::Store> store = std::make_shared<internal::Store>();
  std::shared_ptr<ManualClock> clock = std::make_shared<ManualClock>();
  std::mutex gate;
  std::atomic<int> calls = 0;
  Recorder<std::string> seen;

  Subscription Subscribe(Duration resync = {}) {
    const auto show = [](const ObjectPtr& object) {
      return object ? Cat(object->name(), "/", object->uid(), "@", object->resource_version())
                    : "-";
    };
    return Must(internal::SubscribeToStores(
        {.sources = {store},
         .on_change =
             [this, show](size_t, const internal::ObjectChange& change) {
               ++calls;
               const std::lock_guard lock(gate);
               seen.Add(show(change.before) + " " + show(change.after));
             },
         .resync_period = resync,
         .clock = clock}));
  }
};

TEST_CASE("a store keeps the object that its listeners know when an event is repeated") {
  internal::Store store;
  const ObjectPtr first = Make("a", "u", 1);
  store.Put(first);
  store.Put(Make("a", "u", 1));
  CHECK(store.List() == std::vector{first});
}

struct Counter {
  int key;
  int before;
  int after;

  std::string Key() const { return Cat(key); }
  bool IsEmpty() const { return before == after; }
  // The worst order for key 0.
  static void Order(std::vector<Counter>& batch) {
    std::ranges::sort(batch, std::greater(), &Counter::key);
  }
};

}  // namespace

std::unique_ptr<DeploymentWorld> MakeDeploymentWorld() {
  return std::make_unique<MemoryDeployments>();
}

TEST_CASE_METHOD(Delivered, "a relist gives exactly the difference") {
  store->Replace({Make("same", "1", 1), Make("gone", "2", 1), Make("reborn", "3", 1),
                  Make("restored", "4", 1)});
  const Subscription subscription = Subscribe();
  Must(subscription.WaitForSync(Soon()));
  CHECK(seen.all().size() == 4);
  store->Replace({Make("same", "1", 1), Make("new", "5", 1), Make("reborn", "6", 1),
                  Make("restored", "4", 1, 9)});
  store->Put(Make("marker", "7", 2));
  REQUIRE(Eventually([&] { return seen.EndsWith("- marker/7@2"); }));
  const Lines all = seen.all();
  CHECK(Lines(all.begin() + 4, all.end() - 1) == Lines{"gone/2@1 -", "reborn/3@1 -", "- new/5@1",
                                                       "- reborn/6@1",
                                                       "restored/4@1 restored/4@1"});
}

TEST_CASE_METHOD(Delivered, "a slow handler's changes merge, but never across uids") {
  std::unique_lock hold(gate);
  store->Replace({Make("a", "1", 0), Make("b", "2", 0)});
  const Subscription subscription = Subscribe();
  Await("the handler", [&] { return calls == 1; });
  for (int version = 1; version <= 1000; ++version) {
    store->Put(Make("a", "1", version));
    store->Put(Make("b", Cat("uid", version), version));
  }
  hold.unlock();
  REQUIRE(Eventually([&] { return seen.EndsWith("- b/uid1000@1000"); }));
  CHECK(seen.all() == Lines{"- a/1@0", "- b/2@0", "b/2@0 -", "a/1@0 a/1@1000", "- b/uid1000@1000"});
}

TEST_CASE_METHOD(Delivered, "a resync repeats each object on the clock") {
  store->Replace({Make("a", "1", 1)});
  const Subscription subscription = Subscribe(30s);
  CHECK(seen.Next() == "- a/1@1");
  for (int round = 0; round < 2; ++round) {
    CHECK(clock->AwaitSleeper() == 30s);
    clock->Advance(30s);
    CHECK(seen.Next() == "a/1@1 a/1@1");
  }
}

TEST_CASE_METHOD(Delivered, "a burst never ends within a relist, however slow its handler") {
  store->Replace({Make("a", "1", 1), Make("b", "2", 1)});
  int held = 0;
  Recorder<int> held_at_ends;
  const Subscription subscription =
      Must(internal::SubscribeToStores({.sources = {store},
                                        .on_change =
                                            [&](size_t, const internal::ObjectChange& change) {
                                              held += change.after ? 1 : -1;
                                              std::this_thread::sleep_for(15ms);
                                            },
                                        .on_burst_end = [&] { held_at_ends.Add(held); }}));
  CHECK(held_at_ends.Next() == 2);
  store->Replace({Make("c", "3", 1), Make("d", "4", 1)});
  CHECK(held_at_ends.Next() == 2);
}

TEST_CASE_METHOD(Delivered, "a stop ends a batch after the callback that is running") {
  std::unique_lock hold(gate);
  store->Replace({Make("a", "1", 1), Make("b", "2", 1)});
  const Subscription subscription = Subscribe();
  Await("the handler", [&] { return calls == 1; });
  subscription.Cancel();
  hold.unlock();
  subscription.Stop();
  CHECK(calls == 1);
}

TEST_CASE_METHOD(Delivered, "a first sync that fails is reported until one succeeds") {
  const Subscription subscription = Subscribe();
  store->MarkFailed(absl::UnavailableError("down"), {});
  CHECK(Fails(subscription.WaitForSync(Soon()), Code::kUnavailable, "down"));
  store->MarkFailed(absl::PermissionDeniedError("refused"), {});
  CHECK(Eventually([&] { return absl::IsPermissionDenied(subscription.WaitForSync()); }));
  store->Replace({Make("a", "1", 1)});
  CHECK(Eventually([&] { return subscription.WaitForSync().ok(); }));
  CHECK(seen.all() == Lines{"- a/1@1"});
}

TEST_CASE("a backlog stays bounded and starves nothing under a consumer that never catches up") {
  internal::Backlog<Counter> backlog;
  std::array<int, 50> truth{};
  std::array<int, 50> told{};
  for (int step = 0; step < 100000; ++step) {
    const int key = step % 50;
    backlog.Push(
        std::array{Counter{key, std::exchange(truth.at(static_cast<size_t>(key)), step), step}});
    REQUIRE(backlog.size() <= internal::kExactBacklog + truth.size());
    if (step % 200 != 0) continue;
    std::vector<Counter> next;
    backlog.PopRun(next, [](const Counter&, const Counter&) { return false; });
    REQUIRE(std::exchange(told.at(static_cast<size_t>(next.at(0).key)), next.at(0).after) ==
            next.at(0).before);
  }
  CHECK(std::ranges::min(told) > 70000);
}

}  // namespace podreg::test

// Views whose watches run apart, or whose log blocks.
#include <future>

#include "podreg/registry/follow.h"
#include "registry/read/change_feed.h"
#include "test/support/played_stores.h"
#include "test/support/testing.h"

namespace podreg::test {
namespace {

using internal::Store;

ObjectPtr Pod(const std::string& name, const std::string& annotation) {
  return std::make_shared<const Object>(
      ObjectFields{.name = name,
                   .labels = {{"micro.mu/type", "service"}, {"micro.mu/selector-s", "service"}},
                   .annotations = {{"micro.mu/service-s", annotation}},
                   .pod_phase = "Running",
                   .pod_ready = true});
}

ObjectPtr Serving(const std::string& id) {
  return Pod(id, Cat(R"({"name":"s","nodes":[{"id":")", id, R"(","address":"h:1"}]})"));
}

struct TwoWatches {
  std::shared_ptr<Store> named = std::make_shared<Store>();
  std::shared_ptr<Store> all = std::make_shared<Store>();
  std::shared_ptr<ManualClock> clock = std::make_shared<ManualClock>();
  std::shared_ptr<Registry> registry = Must(
      internal::MakePodRegistry(std::make_shared<PlayedStores>([this](const std::string& selector) {
                                  return Contains(selector, "selector-") ? named : all;
                                }),
                                {.connection = {.clock = clock}}));

  TwoWatches() {
    for (const auto& store : {named, all}) store->Replace({Serving("a")});
  }
};

TEST_CASE_METHOD(TwoWatches, "a lookup is never behind what Follow has told of") {
  const std::string before = GENERATE("nothing", "a lookup", "a watcher");
  if (before == "a lookup") Resolve(*registry, "s");
  const Watcher watcher =
      before == "a watcher" ? Must(registry->Watch({.service = "s"})) : Watcher();
  Recorder<Lines> seen;
  const Subscription following =
      Must(Follow(registry, "", [&](const auto&) { seen.Add(Resolve(*registry, "s")); }));
  CHECK(seen.Next() == Lines{"s@ a=h:1"});
  all->Put(Serving("b"));
  CHECK(seen.Next() == Lines{"s@ a=h:1", "s@ b=h:1"});
  if (before == "a watcher") {
    CHECK(NextLine(watcher) == "create s@ b=h:1");
    named->Put(Serving("b"));
    CHECK(Fails(watcher.Next(Deadline()), Code::kDeadlineExceeded));
  }
  CHECK(named.use_count() == 1);
  CHECK(registry->Stats().events == 1);
}

TEST_CASE_METHOD(TwoWatches,
                 "a name joins the wider view when they agree, or with the difference") {
  const Watcher watcher = Must(registry->Watch({.service = "s"}));
  named->Put(Serving("b"));
  REQUIRE(NextLine(watcher) == "create s@ b=h:1");
  all->MarkFailed(absl::UnavailableError("an outage"), {});
  const Watcher wide = Must(registry->Watch({}));
  CHECK(Resolve(*registry, "s").size() == 2);

  const bool agree = GENERATE(false, true);
  all->Put(Serving(agree ? "b" : "c"));
  all->MarkSynced();
  all->Put(Serving("marker"));
  if (agree) named->Put(Serving("marker"));
  Lines expected{"create s@ marker=h:1"};
  if (!agree) expected = {"create s@ c=h:1", "create s@ marker=h:1", "delete s@ b=h:1"};
  clock->Advance(clock->AwaitSleeper());
  for (const std::string& line : expected) CHECK(NextLine(watcher) == line);
  all->Remove({"", "a"});
  CHECK(NextLine(watcher) == "delete s@ a=h:1");
}

TEST_CASE_METHOD(TwoWatches, "Follow hears of a name that joins the wider view after an outage") {
  Resolve(*registry, "s");
  Must(registry->ListServices());
  all->MarkFailed(absl::UnavailableError("an outage"), {});
  named->Put(Serving("b"));
  Recorder<size_t> seen;
  const Subscription following =
      Must(Follow(registry, "", [&](const auto&) { seen.Add(Resolve(*registry, "s").size()); }));
  CHECK(seen.Next() == 2);
  all->Replace({Serving("a"), Serving("b"), Serving("c")});
  all->MarkSynced();
  CHECK(seen.Next() == 2);
  named->Put(Serving("c"));
  const Duration until_the_next_try = clock->AwaitSleeper();
  CHECK(until_the_next_try <= 1s);
  clock->Advance(until_the_next_try);
  CHECK(seen.Next() == 3);
}

TEST_CASE("a feed that nobody reads keeps nothing of services that came and went") {
  const auto index = std::make_shared<internal::Index>(internal::Liveness(),
                                                       std::make_shared<internal::Counters>());
  internal::ChangeFeed feed(index, {}, [] {});
  feed.Follow({internal::kEveryKey}, false);
  internal::EntryFactory factory;
  std::vector<std::weak_ptr<const internal::Entry>> made;
  for (int service = 0; service < 1000; ++service) {
    // A pod starts, turns Ready, terminates and goes.
    std::vector<internal::EntryChange> changes;
    for (const bool ready : {false, true, false}) {
      const auto entry = factory.Make(
          {.name = Cat("s", service), .nodes = {{.id = "n", .address = "h:1", .metadata = {}}}},
          {"ns", "p"});
      entry->ready = ready;
      made.push_back(entry);
      changes.push_back({entry, true});
      index->Apply(changes);
      changes = {{entry, false}};
    }
    index->Apply(changes);
  }
  const auto kept = std::ranges::count_if(made, [](const auto& one) { return !one.expired(); });
  CHECK(static_cast<size_t>(kept) <= 2 * internal::kExactBacklog);
}

TEST_CASE_METHOD(TwoWatches, "Follow hears of a service that came and went behind its callback") {
  std::promise<void> release;
  Recorder<std::set<std::string>> changed;
  const Subscription following =
      Must(Follow(registry, "", [&, released = release.get_future().share()](const auto& names) {
        changed.Add(names);
        released.wait();
      }));
  CHECK(changed.Next().empty());
  for (int flap = 0; flap < 200; ++flap) {
    all->Remove({"", "a"});
    all->Put(Serving("a"));
  }
  release.set_value();
  CHECK(changed.Next() == std::set<std::string>{"s"});
}

TEST_CASE_METHOD(TwoWatches, "a sink that blocks holds none of the view's locks") {
  std::promise<void> release;
  std::atomic<bool> blocked = false;
  SetLogSink([&, released = release.get_future().share()](LogLevel, std::string_view) {
    blocked = true;
    released.wait();
  });
  const bool on_an_event = GENERATE(false, true);
  if (on_an_event) Resolve(*registry, "s");
  auto logging = std::async(std::launch::async, [&] {
    named->Put(Pod("corrupt", "{"));
    Resolve(*registry, "s");
  });
  Await("the sink", [&] { return blocked.load(); });
  auto reading = std::async(std::launch::async, [&] {
    named->Put(Serving("b"));
    return registry->Health().synced() && Resolve(*registry, "s").size() == 2;
  });
  const bool went_on = reading.wait_for(60s) == std::future_status::ready;
  release.set_value();
  CHECK(went_on);
  CHECK(reading.get());
  logging.get();
  SetLogSink({});
}

}  // namespace
}  // namespace podreg::test

// The one writer, against a pod behind a faulty server.
#include <future>
#include <list>

#include "registry/write/wishes.h"
#include "test/support/faulty_pod.h"
#include "test/support/testing.h"

namespace podreg::test {
namespace {

using State = AnnouncementReport::State;

Service Named(const std::string& name, const std::string& version) {
  return {.name = name, .version = version, .nodes = {{"n", ":1"}}};
}

std::shared_ptr<Registry> OpenOn(const std::shared_ptr<FaultyPod>& pod,
                                 Duration announce_timeout = 60s,
                                 std::vector<Dialect> dialects = {Dialect::kMicroMu,
                                                                  Dialect::kGoMicro}) {
  return Must(internal::MakePodRegistry(
      pod, {.connection = {.min_retry_delay = 1ms, .max_retry_delay = 2ms},
            .dialects = std::move(dialects),
            .announce_timeout = announce_timeout}));
}

// Makes random calls on one name, and knows which versions the pod may have afterwards.
class Caller {
 public:
  Caller(Registry& registry, std::string name, unsigned seed)
      : registry_(registry), name_(std::move(name)), random_(seed) {}

  void Call() {
    const Service service = Named(name_, Cat(++versions_));
    switch (random_() % 8) {
      case 0:
      case 1: return Announce(service);
      case 2: return Update(service);
      case 3:
      case 4: return Withdraw();
      case 5: return OneShot(service.version, registry_.Register(service));
      case 6:
        // It ends the announcement, whatever becomes of its own attempt.
        Withdraw();
        return OneShot("", registry_.Deregister({.name = name_}));
      // Those that were replaced must be harmless as they go.
      default: ended_.clear();
    }
  }

  bool Allows(const std::string& version) const {
    return (standing_ && version == announced_) || (!standing_ && settled_.contains(version)) ||
           doubtful_.contains(version);
  }

  std::string Describe() const {
    return Cat(name_, standing_ ? " announces " + announced_ : " is settled");
  }
  const std::string& name() const { return name_; }

 private:
  void Announce(const Service& service) {
    ended_.push_back(std::exchange(announcement_, Must(registry_.Announce(service))));
    standing_ = true;
    announced_ = service.version;
    // Withdrawn before it is written, it leaves what was there.
    if (announcement_.report().state == State::kRegistered) settled_.clear();
  }

  void Update(const Service& service) {
    if (standing_ && announcement_.Update(service).ok()) announced_ = service.version;
  }

  void Withdraw() {
    announcement_.Withdraw().IgnoreError();
    if (std::exchange(standing_, false)) settled_.insert("");
  }

  void OneShot(const std::string& version, const absl::Status& outcome) {
    if (outcome.ok()) {
      standing_ = false;
      settled_ = {version};
    } else {
      // It was not tried again, but it may have landed, or may still.
      doubtful_.insert(version);
    }
  }

  Registry& registry_;
  const std::string name_;
  std::mt19937 random_;
  int versions_ = 0;
  Announcement announcement_;
  std::list<Announcement> ended_;
  bool standing_ = false;
  std::string announced_;
  // The empty version stands for no entry.
  std::set<std::string> settled_{""};
  std::set<std::string> doubtful_;
};

TEST_CASE("after random calls from several threads, the pod is as was last asked for", "[model]") {
  const auto [dialects, names] =
      GENERATE(std::pair(std::vector{Dialect::kMicroMu, Dialect::kGoMicro}, 4U),
               std::pair(std::vector{Dialect::kKratos}, 1U),
               std::pair(std::vector{Dialect::kMicroMu, Dialect::kKratos}, 1U));
  for (unsigned seed = 0; seed < 40; ++seed) {
    const auto pod = std::make_shared<FaultyPod>(seed);
    const auto registry = OpenOn(pod, 20ms, dialects);
    std::list<Caller> callers;
    for (unsigned i = 0; i < names; ++i)
      callers.emplace_back(*registry, Cat("s", i), (seed * 4) + i);
    pod->Change([&](auto& state) { state.faults = seed % 4 * 15; });
    std::vector<std::future<void>> threads;
    for (Caller& caller : callers) {
      threads.push_back(std::async(std::launch::async, [&caller, seed] {
        for (unsigned call = 0; call < 4 + (seed % 13); ++call) caller.Call();
      }));
    }
    for (int change = 0; change < 6; ++change) {
      pod->Change([&](auto& state) {
        state.annotations["other"] = Cat(change);
        state.restarts += change % 2;
        state.ip = Cat("127.0.0.", 1 + (change / 3));
      });
      if (change % 2 == 0) pod->LandLatePatches();
      std::this_thread::sleep_for(1ms);
    }
    for (auto& thread : threads) thread.get();
    pod->Change([](auto& state) { state.faults = 0; });
    pod->LandLatePatches();

    for (const Caller& caller : callers) {
      std::string version;
      const bool agrees = Eventually([&] {
        const auto snapshot = registry->GetService(caller.name());
        version = snapshot.ok() ? (*snapshot)[0].version : "";
        const bool one_node = !snapshot.ok() || (snapshot->size() == 1 &&
                                                 (*snapshot)[0].nodes[0].address == "127.0.0.2:1");
        return one_node && caller.Allows(version) && registry->Health().synced();
      });
      INFO("seed " << seed << ": " << caller.Describe() << ", and the pod has " << version);
      REQUIRE(agrees);
    }
    CHECK(pod->state().annotations.at("other") == "5");
  }
}

struct Writing {
  std::shared_ptr<FaultyPod> pod = std::make_shared<FaultyPod>();
  std::shared_ptr<Registry> registry = OpenOn(pod);
  Watcher watch = Must(registry->Watch({}));
};

TEST_CASE_METHOD(Writing, "a restarted process waits until the status shows its container") {
  const auto now = std::chrono::floor<std::chrono::seconds>(std::chrono::system_clock::now());
  const auto seconds = static_cast<uint32_t>(now.time_since_epoch().count());
  pod->Change([&](auto& state) {
    state.last_start = seconds - 100;
    // In the future, so that the wait cannot run out.
    state.container_creation = now + 1h;
  });
  const Announcement announcement = Must(OpenOn(pod, 1ms)->Announce(Named("s", "1")));
  CHECK(Eventually([&] {
    return Contains(std::string(announcement.report().error.message()),
                    "yet to report this container");
  }));
  CHECK(pod->state().patches == 0);
  pod->Change([&, reported = GENERATE(false, true)](auto& state) {
    if (reported) {
      state.restarts = 1;
      state.last_start = seconds + 3600;
    } else {
      state.container_creation = now - 11s;
    }
  });
  CHECK(announcement.WaitUntilRegistered(Soon()).ok());
  CHECK(NextLine(watch) == "create s@1 n-p.ns=127.0.0.1:1");
  CHECK(Fails(watch.Next(Deadline()), Code::kDeadlineExceeded));
}

TEST_CASE_METHOD(Writing, "a refusal is Announce's error in a restarted process too") {
  pod->Change(
      [](auto& state) { state.container_creation = std::chrono::system_clock::now() - 9s; });
  CHECK(Fails(registry->Announce(Named("s", "forbidden")), Code::kPermissionDenied));
}

TEST_CASE_METHOD(Writing, "a withdrawal does not wait behind a request that hangs") {
  const auto hasty = OpenOn(pod, 6s);
  const Announcement announcement = Must(hasty->Announce(Named("s", "1")));
  pod->Change([](auto& state) { state.next_read_hangs = true; });
  auto other = std::async(std::launch::async, [&] { return hasty->Register(Named("t", "1")); });
  Await("the read", [&] { return !pod->state().next_read_hangs; });
  CHECK(announcement.Withdraw().ok());
  CHECK(other.get().ok());
}

TEST_CASE_METHOD(Writing, "a withdrawal is retried soon, however long others have failed") {
  const auto slow = Must(internal::MakePodRegistry(
      pod, {.connection = {.min_retry_delay = 1ms, .max_retry_delay = 1h}}));
  const Announcement leaving = Must(slow->Announce(Named("s", "1")));
  pod->Change([](auto& state) { state.faults = 100; });
  const Announcement pending = Must(slow->Announce(Named("t", "1")));
  for (int i = 0; i < 25; ++i) CHECK_FALSE(slow->Register(Named("u", "1")).ok());
  pod->Change([](auto& state) {
    state.faults = 0;
    state.loses_next_read = true;
  });
  CHECK(leaving.Withdraw().ok());
}

TEST_CASE_METHOD(Writing, "calls that share a patch take effect in their order") {
  internal::Wishes wishes({Dialect::kMicroMu}, "ns/p");
  const auto announced =
      std::make_shared<internal::Announced>(internal::Announced{.name = "s", .owner = "me"});
  const internal::WishPtr first = wishes.Announce(announced, Named("s", "1"));
  SECTION("Deregister ends an announcement that still waits") {
    wishes.Deregister({.name = "s"});
    CHECK(announced->report.state == State::kWithdrawn);
    CHECK(!first->wanted);
  }
  SECTION("a Register that fails replaces nothing") {
    wishes.Settle(first, absl::OkStatus());
    std::vector batch{wishes.Register({Named("s", "2")}),
                      wishes.Announce(announced, Named("s", "3"))};
    CHECK_FALSE(wishes.NextPatch(batch, *Must(pod->ReadOwnPod({}))).empty());
    for (const auto& wish : batch) wishes.Settle(wish, absl::UnavailableError("a lost request"));
    CHECK(announced->report.state == State::kRegistered);
    CHECK(wishes.Unfulfilled().size() == 1);
  }
}

TEST_CASE("a label that two announcements need is missed by both") {
  const std::vector dialects{Dialect::kMicroMu};
  internal::Wishes wishes(dialects, "ns/p");
  std::vector<internal::WishPtr> batch;
  for (const char* name : {"s", "t"}) {
    batch.push_back(wishes.Announce(
        std::make_shared<internal::Announced>(internal::Announced{.name = name, .owner = "me"}),
        Named(name, "1")));
  }
  FaultyPod server;
  ObjectPtr pod = Must(server.ReadOwnPod({}));
  // A new entry takes two.
  for (int patch = 0; patch < 2; ++patch)
    pod = Must(server.PatchOwnPod(*pod, wishes.NextPatch(batch, *pod), {}));
  for (const auto& wish : batch) wishes.Settle(wish, absl::OkStatus());
  REQUIRE_FALSE(wishes.Recheck(pod.get()));
  pod = Must(server.PatchOwnPod(*pod, {{{"micro.mu/type", std::nullopt}}, {}}, {}));
  CHECK(wishes.Recheck(pod.get()));
  CHECK(wishes.Unfulfilled().size() == 2);
}

TEST_CASE_METHOD(Writing, "an announcement fails if its pod goes before its watch's first list") {
  pod->own_store = std::make_shared<internal::Store>();
  const Announcement announcement = Must(registry->Announce(Named("s", "1")));
  Must(announcement.WaitUntilRegistered());
  pod->Change([](auto& state) { state.gone = true; });
  pod->own_store->Replace({});
  CHECK(Eventually([&] { return announcement.report().state == State::kFailed; }));
}

TEST_CASE_METHOD(Writing, "an entry that a policy refuses holds up no other") {
  const Announcement refused = Must(registry->Announce(Named("refused", "1")));
  const Announcement other = Must(registry->Announce(Named("other", "2")));
  pod->Change([](auto& state) {
    state.forbidden = "refused";
    state.restarts = 1;
  });
  CHECK(Eventually([&] { return absl::IsPermissionDenied(refused.report().error); }));
  CHECK(Eventually([&] { return registry->GetService("other").ok(); }));
  CHECK(registry->Register(Named("third", "3")).ok());
  CHECK(other.Withdraw().ok());
  CHECK(Fails(registry->Announce(Named("fourth", "refused")), Code::kPermissionDenied));
  CHECK_FALSE(pod->state().labels.contains("micro.mu/selector-fourth"));
}

TEST_CASE_METHOD(Writing, "a one-shot call is never tried again, nor its entry restored") {
  const Announcement keeps_the_loop = Must(registry->Announce(Named("s", "1")));
  Must(registry->Register(Named("gone", "1")));
  Must(registry->Register(Named("stays", "1")));
  pod->Change([](auto& state) { state.faults = 100; });
  CHECK(Fails(registry->Register(Named("failed", "1")), Code::kUnavailable));
  CHECK(Fails(registry->Deregister({.name = "stays"}), Code::kUnavailable));
  pod->Change([](auto& state) {
    state.faults = 0;
    std::erase_if(state.annotations, [](const auto& pair) { return pair.first.ends_with("gone"); });
  });
  Must(keeps_the_loop.Update(Named("s", "2")));
  CHECK(NodeLines(Must(registry->ListServices())) ==
        Lines{"s@2 n-p.ns=127.0.0.1:1", "stays@1 n-p.ns=127.0.0.1:1"});
}

}  // namespace
}  // namespace podreg::test

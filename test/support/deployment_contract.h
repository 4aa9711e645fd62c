// The behaviour that the deployment cache and its double share. A test program includes this once,
// and defines MakeDeploymentWorld.
#pragma once

#include <future>

#include "podreg/watcher/deployments.h"
#include "test/support/testing.h"

namespace podreg::test {

class DeploymentWorld {
 public:
  virtual ~DeploymentWorld() = default;
  virtual DeploymentCache cache() const = 0;
  // The counts may pass through other values on their way.
  virtual void Set(const Deployment& deployment) = 0;
  virtual void Remove(const std::string& name) = 0;
};

std::unique_ptr<DeploymentWorld> MakeDeploymentWorld();

TEST_CASE("a deployment cache answers Get and the JSON view", "[watchers]") {
  const auto world = MakeDeploymentWorld();
  const DeploymentCache cache = world->cache();
  CHECK(cache.ToJson() == "{}");
  CHECK(Fails(cache.Get("web"), Code::kNotFound, "no deployment \"web\""));
  world->Set({"web", 2, 1});
  world->Set({"api", 0, 0});
  CHECK(Eventually([&] { return cache.ToJson() == R"({"api":0,"web":1})"; }));
  CHECK(Must(cache.Get("web")) == Deployment{"web", 2, 1});
  world->Remove("web");
  CHECK(Eventually([&] { return cache.List() == std::vector<Deployment>{{"api", 0, 0}}; }));
  CHECK(cache.health().synced());
}

TEST_CASE("every watcher of a deployment gets its changes and no other's", "[watchers]") {
  using Type = DeploymentEvent::Type;
  const auto world = MakeDeploymentWorld();
  std::array<Recorder<DeploymentEvent>, 3> seen;
  std::vector<Subscription> watches;
  watches.reserve(seen.size());
  for (auto& recorder : seen) {
    watches.push_back(
        Must(world->cache().Watch("web", [&](const auto& event) { recorder.Add(event); })));
  }
  world->Set({"other", 0, 0});
  world->Set({"web", 1, 0});
  world->Set({"web", 1, 1});
  for (auto& recorder : seen) {
    CHECK(recorder.Next() == DeploymentEvent{Type::kAdded, {"web", 1, 0}});
    CHECK(recorder.Next() == DeploymentEvent{Type::kModified, {"web", 1, 1}});
  }
  world->Remove("web");
  for (auto& recorder : seen)
    CHECK(recorder.Next() == DeploymentEvent{Type::kDeleted, {"web", 1, 1}});
}

TEST_CASE("WaitForReady misses nothing, and says what it timed out on", "[watchers]") {
  const auto world = MakeDeploymentWorld();
  const DeploymentCache cache = world->cache();
  CHECK(Fails(cache.WaitForReady("web", 0, After(1ms)), Code::kDeadlineExceeded, "does not exist"));
  std::atomic<bool> done = false;
  // New waits start all the while, so that one begins just as the change arrives.
  auto waits = std::async(std::launch::async, [&] {
    std::vector<std::future<bool>> started;
    while (started.size() < 50 && (started.empty() || !done)) {
      started.push_back(std::async(std::launch::async,
                                   [&] { return cache.WaitForReady("web", 2, Soon()).ok(); }));
    }
    return std::ranges::all_of(started, [](auto& wait) { return wait.get(); });
  });
  world->Set({"web", 3, 2});
  done = true;
  CHECK(waits.get());
  CHECK(cache.WaitForReady("web", 2, Deadline()).ok());
  CHECK(Fails(cache.WaitForReady("web", 3, After(1ms)), Code::kDeadlineExceeded, "2 of 3"));
  std::stop_source stop;
  stop.request_stop();
  CHECK(Fails(cache.WaitForReady("web", 3, kNoDeadline, stop.get_token()), Code::kCancelled));
}

}  // namespace podreg::test

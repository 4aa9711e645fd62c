// What the xDS server builds for a change, and in which order.
#include "registry/plugins/grpc/catalog.h"

#include <semaphore>

#include "podreg/registry/memory.h"
#include "test/support/testing.h"

namespace podreg::test {
namespace {

internal::Catalog::Key KeyOf(const std::string& name, const std::string& zone) {
  return {{.name = name, .home = "", .may_roam = false}, {zone}};
}

using internal::Catalog;

Service InZones(const std::string& name, const Lines& zones) {
  Service service{.name = name};
  for (const std::string& zone : zones) {
    const std::string address = Cat("127.0.0.2:", service.nodes.size() + 1);
    service.nodes.push_back({.id = address, .address = address, .metadata = {{"zone", zone}}});
  }
  return service;
}

// Once it is rationed, each lookup of "heavy" needs a permit.
struct Rationed final : Registry {
  absl::Status Register(const Service& service) override { return inner->Register(service); }
  absl::Status Deregister(const Service& service) override { return inner->Deregister(service); }
  absl::StatusOr<std::vector<Service>> ListServices() override { return inner->ListServices(); }
  absl::StatusOr<Watcher> Watch(const WatchOptions& options) override {
    return inner->Watch(options);
  }
  absl::StatusOr<Snapshot> GetService(std::string_view name) override {
    if (name == "heavy" && rationed) {
      ++heavy_lookups;
      permits.acquire();
    }
    return inner->GetService(name);
  }

  std::shared_ptr<Registry> inner = Must(OpenRegistry("memory"));
  std::atomic<bool> rationed = false;
  std::atomic<int> heavy_lookups = 0;
  std::counting_semaphore<> permits{0};
};

struct CountingClient final : Catalog::Client {
  const std::string& host() const override { return local; }
  void Flush() override { ++flushes; }
  const std::string local;
  std::atomic<int> flushes = 0;
};

struct Building {
  Building() { Must(catalog.Start()); }

  void Subscribe(const Catalog::Key& key, Catalog::Client& by) {
    Must(catalog.Subscribe(key, by));
    Await("an answer", [&] { return catalog.Present(key, by) != nullptr; });
  }

  std::shared_ptr<Rationed> registry = std::make_shared<Rationed>();
  std::shared_ptr<CountingClient> client = std::make_shared<CountingClient>();
  std::shared_ptr<CountingClient> other = std::make_shared<CountingClient>();
  Catalog catalog{registry, {.follow_all = true}};
};

TEST_CASE_METHOD(Building, "clients in zones that no node is in share one answer", "[grpc]") {
  Must(registry->Register(InZones("s", {"a", "b"})));
  for (const char* zone : {"", "a", "b", "x", "y"}) Subscribe(KeyOf("s", zone), *client);
  const auto answer = [&](const char* zone) {
    return catalog.Present(KeyOf("s", zone), *client)->Assignment("s");
  };
  CHECK(answer("x") == answer("y"));
  CHECK(answer("x") == answer(""));
  CHECK_FALSE(std::ranges::equal(*answer("a"), *answer("")));
  CHECK_FALSE(std::ranges::equal(*answer("a"), *answer("b")));

  const internal::Part before = answer("y");
  Must(registry->Register(InZones("s", {"a", "b", "x"})));
  Await("the last zone's answer", [&] { return answer("y") != before; });
  CHECK(answer("y") == answer(""));
  CHECK_FALSE(std::ranges::equal(*answer("x"), *answer("y")));
}

TEST_CASE_METHOD(Building, "a service with many answers to build delays no other", "[grpc]") {
  constexpr int kTargets = 4000;
  for (const char* name : {"heavy", "light"}) Must(registry->Register(InZones(name, {"a"})));
  for (int i = 0; i < kTargets; ++i) Must(catalog.Subscribe(KeyOf(Cat("heavy@", i), ""), *client));
  Subscribe(KeyOf("light", ""), *other);
  Await("every answer", [&] { return client->flushes == kTargets && other->flushes == 1; });

  registry->rationed = true;
  Must(registry->Register(InZones("heavy", {"a", "b"})));
  Await("the first lookup", [&] { return registry->heavy_lookups == 1; });
  Must(registry->Register(InZones("light", {"a", "b"})));
  CHECK(Eventually([&] {
    registry->permits.release();
    return other->flushes == 2;
  }));
  CHECK(registry->heavy_lookups < kTargets);
  registry->rationed = false;
  registry->permits.release();
}

}  // namespace
}  // namespace podreg::test

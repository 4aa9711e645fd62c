// What a server answers to its readiness probe, tried against a cluster in memory.
#include <podreg/registry/memory.h>

#include <atomic>
#include <chrono>
#include <iostream>

namespace {

// Call it from the handler of the probe. This server calls the service "stock".
bool Ready(podreg::Registry& registry) {
  static std::atomic<bool> ready = false;  // once true, an outage leaves it true
  const podreg::CallOptions briefly{.deadline = podreg::After(std::chrono::milliseconds(100))};
  if (!ready && registry.WaitForSync("stock", briefly).ok() && registry.Health().synced()) {
    ready = true;
  }
  return ready;
}

}  // namespace

int main() {
  const podreg::MemoryCluster cluster;
  auto registry = cluster.AddPod("orders-a");
  if (!registry.ok() || !cluster.SetReady("orders-a", false).ok()) return 1;
  auto announcement = (*registry)->Announce({.name = "orders", .nodes = {{.address = ":8080"}}});
  if (!announcement.ok()) return 1;
  // The probe passes, though neither "orders" nor "stock" has a live node yet.
  std::cout << (Ready(**registry) ? "ready\n" : "not ready\n");
}

// Tests a client's choice of nodes against a cluster in memory.
#include <podreg/registry/memory.h>
#include <podreg/registry/selector.h>

#include <chrono>
#include <iostream>

namespace {

// Stands for your own client. The node in zone "a" is broken.
bool Call(const std::string& address) {
  std::cout << "calling " << address << "\n";
  return address != "127.0.0.2:8080";
}

absl::Status CallOrders(const podreg::Selector& selector) {
  auto choice = selector.Pick();
  if (!choice.ok()) return choice.status();
  if (Call(choice->node().address)) {
    choice->ReportSuccess();
  } else {
    choice->ReportFailure();
  }
  return absl::OkStatus();
}

absl::Status CallOrdersWithRetries(const podreg::Selector& selector) {
  podreg::PickOptions pick{.call = {.deadline = podreg::After(std::chrono::seconds(2))}};
  while (pick.tried.size() < 3) {
    auto choice = selector.PickWith(pick);
    if (!choice.ok()) return choice.status();
    if (Call(choice->node().address)) {
      choice->ReportSuccess();
      return absl::OkStatus();
    }
    choice->ReportFailure();
    pick.tried.push_back(choice->node());
  }
  return absl::UnavailableError("three calls failed");
}

podreg::Service OrdersIn(const std::string& zone) {
  return {.name = "orders", .nodes = {{.address = ":8080", .metadata = {{"zone", zone}}}}};
}

}  // namespace

int main() {
  const podreg::MemoryCluster cluster;
  auto near = cluster.AddPod("orders-a", "127.0.0.2");
  auto far = cluster.AddPod("orders-b", "127.0.0.3");
  auto registry = cluster.AddPod("client");
  if (!near.ok() || !far.ok() || !registry.ok()) return 1;
  if (!(*near)->Register(OrdersIn("a")).ok() || !(*far)->Register(OrdersIn("b")).ok()) return 1;

  auto selector = podreg::Selector::Create(
      *registry, "orders",
      {.strategy = podreg::Strategy::kLeastInFlight, .zone = "a", .failures_to_eject = 2});
  if (!selector.ok() || !CallOrders(*selector).ok()) return 1;
  if (!CallOrdersWithRetries(*selector).ok()) return 1;
  // After two failures the near node is left out.
  const auto next = selector->Pick();
  return next.ok() && next->node().pod == "orders-b" ? 0 : 1;
}

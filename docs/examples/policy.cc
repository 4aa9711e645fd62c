// Reads and changes a policy, against a cluster in memory.
#include <podreg/registry/memory.h>
#include <podreg/registry/selector.h>

#include <iostream>

namespace {

absl::Status TryAndRollBack(podreg::Registry& registry) {
  auto split = registry.ChangePolicy("orders", podreg::SplitCalls{.shares = {{"2", 10}}});
  if (!split.ok()) return split.status();
  auto policy = registry.GetPolicy("orders");
  if (!policy.ok()) return policy.status();
  for (const auto& [version, share] : policy->split) {
    std::cout << "version " << version << " gets " << share.value_or(0) << "%\n";
  }
  return registry.ChangePolicy("orders", podreg::AbortVersion{"2"}).status();
}

}  // namespace

int main() {
  const podreg::MemoryCluster cluster;
  for (const std::string version : {"1", "2"}) {
    auto pod = cluster.AddPod("orders-" + version);
    const podreg::Service orders{
        .name = "orders", .version = version, .nodes = {{.address = ":80"}}};
    if (!pod.ok() || !(*pod)->Register(orders).ok()) return 1;
  }
  auto registry = cluster.AddPod("client");
  if (!registry.ok() || !TryAndRollBack(**registry).ok()) return 1;
  const auto selector = podreg::Selector::Create(*registry, "orders");
  const auto choice = selector.ok() ? selector->Pick() : selector.status();
  if (!choice.ok()) return 1;
  std::cout << "calling version " << choice->version() << "\n";
}

// Announces a service to Kratos's clients, and picks a gRPC node of a Kratos service.
// Usage: kratos SERVICE, in a pod that declares the ports 9000 and 8000
#include <podreg/registry/registry.h>
#include <podreg/registry/selector.h>

#include <iostream>

namespace {

int Fail(const absl::Status& status) {
  std::cerr << status << "\n";
  return 1;
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 2) return Fail(absl::InvalidArgumentError("usage: kratos SERVICE"));

  auto registry = podreg::OpenRegistry("kubernetes", {.dialects = {podreg::Dialect::kKratos}});
  if (!registry.ok()) return Fail(registry.status());

  auto announcement =
      (*registry)->Announce({.name = "pricing",
                             .version = "v1.4.0",
                             .nodes = {{.address = ":9000", .metadata = {{"protocol", "grpc"}}},
                                       {.address = ":8000", .metadata = {{"protocol", "http"}}}}});
  if (!announcement.ok()) return Fail(announcement.status());

  auto selector =
      podreg::Selector::Create(*registry, argv[1], {.metadata = {{"protocol", "grpc"}}});
  if (!selector.ok()) return Fail(selector.status());
  auto choice = selector->Pick();
  if (!choice.ok()) return Fail(choice.status());
  std::cout << choice->node().address << "\n";
}

// Reads a plain Kubernetes Service. It expects a Service "web" with a ready endpoint, in the
// namespace of the current context.
#include <podreg/registry/registry.h>

#include <iostream>

namespace {

absl::Status ShowWeb() {
  auto registry = podreg::OpenRegistry("services");
  if (!registry.ok()) return registry.status();
  auto web = (*registry)->GetService("web");
  if (!web.ok()) return web.status();
  for (const podreg::Node& node : web->versions().front().nodes) {
    std::cout << node.id << " on pod " << node.pod << "\n";
  }
  return absl::OkStatus();
}

}  // namespace

int main() {
  const absl::Status status = ShowWeb();
  if (!status.ok()) std::cerr << status << "\n";
  return status.ok() ? 0 : 1;
}

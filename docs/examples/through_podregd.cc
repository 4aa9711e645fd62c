// Prints a service's addresses as a podregd has them. It needs no kubeconfig and no rights.
#include <iostream>

#include "podreg/registry/registry.h"

int main(int argc, char** argv) {
  if (argc != 3) {
    std::cerr << "usage: through_podregd URL SERVICE\n";
    return 2;
  }
  const auto registry = podreg::OpenRegistry("kubernetes", {.daemon = argv[1]});
  const auto snapshot = registry.ok() ? (*registry)->GetService(argv[2]) : registry.status();
  if (!snapshot.ok()) {
    std::cerr << snapshot.status() << '\n';
    return 1;
  }
  for (const podreg::Service& version : snapshot->versions()) {
    for (const podreg::Node& node : version.nodes) std::cout << node.address << '\n';
  }
}

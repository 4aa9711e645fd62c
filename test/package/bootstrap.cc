// Links the gRPC plugin, which the examples do only together with generated code.
#include <podreg/grpc/xds_server.h>

#include <iostream>

int main() {
  const auto registry = podreg::OpenRegistry("memory");
  const auto server = registry.ok() ? podreg::XdsServer::Start(*registry) : registry.status();
  if (!server.ok()) return 1;
  std::cout << podreg::XdsBootstrap("127.0.0.1:" + std::to_string(server->port())) << "\n";
}

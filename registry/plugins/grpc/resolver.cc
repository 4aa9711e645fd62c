#include <cstdlib>

#include "absl/random/random.h"
#include "absl/strings/str_cat.h"
#include "podreg/grpc/grpc.h"
#include "podreg/grpc/xds_server.h"

namespace podreg {

// NOLINTBEGIN(concurrency-mt-unsafe): the contract is to call it before there are threads
absl::Status EnableGrpcResolver(std::shared_ptr<Registry> registry) {
  constexpr const char* kVariable = "GRPC_XDS_BOOTSTRAP_CONFIG";
  for (const char* name : {"GRPC_XDS_BOOTSTRAP", kVariable}) {
    if (std::getenv(name) == nullptr) continue;
    return absl::FailedPreconditionError(
        absl::StrCat("cannot enable the gRPC resolver: ", name,
                     " is set, so xds:/// has a server already; unset it to use podreg's"));
  }
  // Unlike a free port, this address is known before gRPC starts threads that read the environment.
  const std::string address =
      absl::StrCat("unix-abstract:podreg-", absl::Hex(absl::Uniform<uint64_t>(absl::BitGen())));
  setenv(kVariable, XdsBootstrap(address).c_str(), 1);
  absl::StatusOr<XdsServer> server = XdsServer::Start(std::move(registry), {.address = address});
  if (!server.ok()) {
    unsetenv(kVariable);
    return server.status();
  }
  // Never destroyed: channels may be in use until the process is gone.
  [[maybe_unused]] static const XdsServer* running = nullptr;
  running = new XdsServer(*std::move(server));
  return absl::OkStatus();
}
// NOLINTEND(concurrency-mt-unsafe)

}  // namespace podreg

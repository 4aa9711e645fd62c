#include <cstdlib>

#include "absl/random/random.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "podreg/grpc/grpc.h"
#include "podreg/grpc/xds_server.h"

// NOLINTBEGIN(concurrency-mt-unsafe): the contract is to call it before there are threads
namespace podreg {
namespace {

constexpr const char* kBootstrap = "GRPC_XDS_BOOTSTRAP_CONFIG";
constexpr const char* kScheme = "unix-abstract:";
constexpr const char* kSocketPrefix = "podreg-resolver-";

absl::Status Taken(const char* variable) {
  return absl::FailedPreconditionError(
      absl::StrCat("cannot enable the gRPC resolver: ", variable,
                   " is set, so xds:/// has a server already; unset it to use podreg's"));
}

// gRPC sends even a local socket to https_proxy. It reads no_proxy only without no_grpc_proxy.
void ExemptFromProxy(const std::string& socket) {
  const char* exempt = std::getenv("no_grpc_proxy");
  if (exempt == nullptr) exempt = std::getenv("no_proxy");
  const std::string list = exempt == nullptr ? socket : absl::StrCat(exempt, ",", socket);
  setenv("no_grpc_proxy", list.c_str(), 1);
}

}  // namespace

absl::Status EnableGrpcResolver(std::shared_ptr<Registry> registry,
                                const GrpcResolverOptions& options) {
  // Never destroyed: channels may be in use until the process is gone.
  static const XdsServer* running = nullptr;
  if (std::getenv("GRPC_XDS_BOOTSTRAP") != nullptr) return Taken("GRPC_XDS_BOOTSTRAP");
  if (const char* set = std::getenv(kBootstrap)) {
    const bool inherited =
        running == nullptr && absl::StrContains(set, absl::StrCat(kScheme, kSocketPrefix));
    if (!inherited) return Taken(kBootstrap);
  }
  // Unlike a free port, this address is known before gRPC starts threads that read the environment.
  const std::string socket =
      absl::StrCat(kSocketPrefix, absl::Hex(absl::Uniform<uint64_t>(absl::BitGen())));
  const std::string address = kScheme + socket;
  setenv(kBootstrap, XdsBootstrap(address, options.zone).c_str(), 1);
  ExemptFromProxy(socket);
  absl::StatusOr<XdsServer> server = XdsServer::Start(std::move(registry), {.address = address});
  if (!server.ok()) {
    unsetenv(kBootstrap);
    return server.status();
  }
  running = new XdsServer(*std::move(server));
  return absl::OkStatus();
}

}  // namespace podreg
// NOLINTEND(concurrency-mt-unsafe)

#include "podreg/grpc/grpc.h"

#include <grpcpp/server.h>

#include <cstdlib>
#include <mutex>
#include <thread>

#include "absl/random/random.h"
#include "absl/strings/str_cat.h"
#include "client/base/guarded.h"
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

struct GrpcServing::State {
  State(Announcement announced, std::shared_ptr<grpc::Server> running, GrpcServingOptions settings)
      : announcement(std::move(announced)), server(std::move(running)), options(settings) {}

  const Announcement announcement;
  const std::shared_ptr<grpc::Server> server;
  const GrpcServingOptions options;
  std::once_flag shut_down;
};

absl::StatusOr<GrpcServing> AnnounceGrpcServer(Registry& registry, const Service& service,
                                               std::shared_ptr<grpc::Server> server,
                                               const GrpcServingOptions& options) {
  if (!server) return absl::InvalidArgumentError("the server is null; did it fail to start?");
  absl::StatusOr<Announcement> announcement = registry.Announce(service);
  if (!announcement.ok()) return announcement.status();
  return GrpcServing(
      std::make_unique<GrpcServing::State>(*std::move(announcement), std::move(server), options));
}

GrpcServing::GrpcServing() = default;
GrpcServing::GrpcServing(std::unique_ptr<State> state) : state_(std::move(state)) {}
GrpcServing::GrpcServing(GrpcServing&& other) noexcept = default;

GrpcServing& GrpcServing::operator=(GrpcServing&& other) noexcept {
  const GrpcServing replaced(std::exchange(state_, std::exchange(other.state_, nullptr)));
  return *this;
}

GrpcServing::~GrpcServing() {
  if (const absl::Status status = Shutdown(); !status.ok()) {
    Log(LogLevel::kWarning, std::string(status.message()));
  }
}

AnnouncementReport GrpcServing::report() const {
  return state_ ? state_->announcement.report() : Announcement().report();
}

absl::Status GrpcServing::Shutdown() const {
  absl::Status withdrawn;
  if (!state_) return withdrawn;
  std::call_once(state_->shut_down, [&] {
    withdrawn = internal::Guarded("an announcement's Withdraw",
                                  [this] { return state_->announcement.Withdraw(); });
    std::this_thread::sleep_for(state_->options.drain);
    const Duration grace = std::min<Duration>(state_->options.grace, std::chrono::years(1));
    state_->server->Shutdown(std::chrono::system_clock::now() + grace);
  });
  return withdrawn;
}

}  // namespace podreg

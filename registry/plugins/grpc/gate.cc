#include "registry/plugins/grpc/gate.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <limits>
#include <vector>

#include "client/base/sleep.h"
#include "client/base/strings.h"
#include "podreg/client/log.h"

namespace podreg::internal {
namespace {

// Beyond max_streams: for clients that have yet to open a stream, or to hear it refused.
constexpr size_t kSpareConnections = 1000;
// However low the descriptor limit is.
constexpr size_t kMinConnections = 8;
constexpr size_t kMinRefused = 4;
constexpr size_t kMaxRefused = 64;
constexpr int kRefusedKeptMs = 1000;
constexpr int kAcceptsPerTurn = 64;
// Otherwise the kernel queues megabytes for each client that does not read.
constexpr int kMaxUnsentBytes = 16 << 10;

ino_t InodeOf(int fd) {
  struct stat status{};
  return fstat(fd, &status) == 0 && S_ISSOCK(status.st_mode) ? status.st_ino : 0;
}

bool IsConnected(int fd) {
  sockaddr peer{};
  socklen_t size = sizeof peer;
  return getpeername(fd, &peer, &size) == 0;
}

// A Unix socket has none of these options.
void Tune(int fd, Duration stall_timeout) {
  const auto set = [fd](int option, int value) {
    setsockopt(fd, IPPROTO_TCP, option, &value, sizeof value);
  };
  set(TCP_NODELAY, 1);
  set(TCP_NOTSENT_LOWAT, kMaxUnsentBytes);
  // A cancelled stream keeps its response until the socket takes it, or fails.
  set(TCP_USER_TIMEOUT, static_cast<int>(std::min<Duration::rep>(stall_timeout.count(),
                                                                 std::numeric_limits<int>::max())));
}

}  // namespace

Entrance::Entrance(grpc::ServerBuilder& builder)
    : acceptor_(builder.experimental().AddExternalConnectionAcceptor(
          grpc::ServerBuilder::experimental_type::ExternalConnectionType::FROM_FD,
          grpc::InsecureServerCredentials())) {}

bool Entrance::Enter(int listening, int connection, size_t limit) {
  if (inodes_.size() >= limit && !std::exchange(counted_, true)) {
    std::erase_if(inodes_, [](const auto& one) { return InodeOf(one.first) != one.second; });
  }
  if (inodes_.size() >= limit) return false;
  inodes_[connection] = InodeOf(connection);
  grpc::experimental::ExternalConnectionAcceptor::NewConnectionParameters parameters;
  parameters.listener_fd = listening;
  parameters.fd = connection;
  acceptor_->HandleNewConnection(&parameters);
  return true;
}

absl::Status Gate::Start() {
  wake_.Reset(eventfd(0, EFD_CLOEXEC));
  if (wake_.get() < 0) {
    return absl::ResourceExhaustedError(Cat("cannot accept xDS clients: ", ErrnoText(errno)));
  }
  return worker_.Start([this](const std::stop_token& stop) { Run(stop); });
}

Gate::Limits Gate::PresentLimits() const {
  rlimit descriptors{};
  getrlimit(RLIMIT_NOFILE, &descriptors);
  const auto less = [](size_t from, size_t part) { return from - std::min(from, part); };
  const size_t room =
      less(less(descriptors.rlim_cur, options_.reserved_descriptors), own_descriptors_);
  const size_t refused = std::clamp(room / 64, kMinRefused, kMaxRefused);
  size_t admitted = std::max(less(room, refused), kMinConnections);
  std::string cause = Cat("as it may open ", descriptors.rlim_cur, " files and reserves ",
                          options_.reserved_descriptors, "; raise that limit (ulimit -n)");
  if (less(admitted, kSpareConnections) > options_.max_streams) {
    admitted = options_.max_streams + kSpareConnections;
    cause = Cat(kSpareConnections, " more than its limit of streams");
  }
  return {admitted, refused,
          Cat("this server is at its limit of ", admitted, " connections, ", cause)};
}

void Gate::Run(const std::stop_token& stop) {
  const std::stop_callback wake(stop, [this] { eventfd_write(wake_.get(), 1); });
  std::vector<pollfd> watched{{wake_.get(), POLLIN, 0}};
  for (const Descriptor& socket : listener_.sockets) watched.push_back({socket.get(), POLLIN, 0});
  while (!stop.stop_requested()) {
    poll(watched.data(), watched.size(), -1);
    for (const Descriptor& socket : listener_.sockets) {
      if (!AcceptWaiting(socket.get())) Sleep(*RealClock(), Duration(100), stop);
    }
  }
  listener_.sockets.clear();
  if (refusing_server_) refusing_server_->Shutdown(std::chrono::system_clock::now());
}

bool Gate::AcceptWaiting(int listening) {
  const Limits limits = PresentLimits();
  admitted_.AllowRecount();
  if (refused_) refused_->AllowRecount();
  for (int turn = 0; turn < kAcceptsPerTurn; ++turn) {
    const int connection = accept4(listening, nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC);
    if (connection < 0) {
      const int error = errno;
      if (error == EAGAIN || error == ECONNABORTED) return true;
      WarnSeldom(Cat("cannot accept xDS clients for now: ", ErrnoText(error)));
      return false;
    }
    if (!Place(listening, connection, limits)) close(connection);
  }
  return true;
}

bool Gate::Place(int listening, int connection, const Limits& limits) {
  // A health check may have reset it already, which gRPC would log as an error.
  if (!IsConnected(connection)) return false;
  Tune(connection, options_.stall_timeout);
  if (admitted_.Enter(listening, connection, limits.admitted)) return true;
  ++refusals_;
  WarnSeldom("refusing xDS clients: " + limits.reason);
  if (!refused_) StartRefusingServer();
  return refusing_server_ && refused_->Enter(listening, connection, limits.refused);
}

void Gate::StartRefusingServer() {
  grpc::ServerBuilder builder;
  refused_ = std::make_unique<Entrance>(builder);
  builder.RegisterCallbackGenericService(this);
  builder.AddChannelArgument(GRPC_ARG_SERVER_HANDSHAKE_TIMEOUT_MS, kRefusedKeptMs);
  builder.AddChannelArgument(GRPC_ARG_MAX_CONNECTION_AGE_MS, kRefusedKeptMs);
  builder.AddChannelArgument(GRPC_ARG_MAX_CONNECTION_AGE_GRACE_MS, kRefusedKeptMs);
  refusing_server_ = builder.BuildAndStart();
}

grpc::ServerGenericBidiReactor* Gate::CreateReactor(
    grpc::GenericCallbackServerContext* /*context*/) {
  struct Refusal final : grpc::ServerGenericBidiReactor {
    void OnDone() override { delete this; }
  };
  auto* refusal = new Refusal;
  refusal->Finish({grpc::StatusCode::RESOURCE_EXHAUSTED, PresentLimits().reason});
  return refusal;
}

void Gate::WarnSeldom(const std::string& message) {
  if (RealClock()->Now() < next_warning_) return;
  next_warning_ = After(std::chrono::seconds(10));
  Log(LogLevel::kWarning, message);
}

}  // namespace podreg::internal

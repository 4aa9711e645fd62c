#include "registry/plugins/grpc/gate.h"

#include <fcntl.h>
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
#include <optional>
#include <vector>

#include "client/base/host_port.h"
#include "client/base/moving.h"
#include "client/base/strings.h"

namespace podreg::internal {
namespace {

// Beyond max_streams: for clients that have yet to open a stream, or to hear it refused.
constexpr size_t kSpareConnections = 1000;
// However low the descriptor limit is.
constexpr size_t kMinConnections = 8;
// Each takes two descriptors.
constexpr size_t kMinRefused = 2;
constexpr size_t kMaxRefused = 32;
constexpr Duration kRefusedKept = std::chrono::seconds(1);
constexpr int kShutOutEveryMs = 100;
constexpr int kAcceptsPerTurn = 64;
// Otherwise the kernel queues megabytes for each client that does not read.
constexpr int kMaxUnsentBytes = 16 << 10;

ino_t InodeOf(int fd) {
  struct stat status{};
  return fstat(fd, &status) == 0 && S_ISSOCK(status.st_mode) ? status.st_ino : 0;
}

// It works on a copy of the descriptor, which gRPC may close, and the kernel give out again.
bool ShutDownIfOpen(int fd, ino_t inode) {
  const Descriptor copy(fcntl(fd, F_DUPFD_CLOEXEC, 0));
  return InodeOf(copy.get()) == inode && shutdown(copy.get(), SHUT_RDWR) == 0;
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

Gate::Gate(XdsServerOptions options, Listener listener, grpc::ServerBuilder& builder)
    : options_(std::move(options)),
      own_descriptors_(listener.sockets.size() + 3),
      listener_(std::move(listener)),
      acceptor_(builder.experimental().AddExternalConnectionAcceptor(
          grpc::ServerBuilder::experimental_type::ExternalConnectionType::FROM_FD,
          grpc::InsecureServerCredentials())) {}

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
  const size_t refused = std::clamp(room / 128, kMinRefused, kMaxRefused);
  size_t admitted = std::max(less(room, 2 * refused), kMinConnections);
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
    poll(watched.data(), watched.size(), ShutOutRefused() ? kShutOutEveryMs : -1);
    for (const Descriptor& socket : listener_.sockets) {
      if (!AcceptWaiting(socket.get())) Sleep(*RealClock(), Duration(100), stop);
    }
  }
  listener_.sockets.clear();
  const MutexLock lock(mutex_);
  refused_.clear();
}

bool Gate::AcceptWaiting(int listening) {
  const Limits limits = PresentLimits();
  recounted_ = false;
  recounted_hosts_.clear();
  for (int turn = 0; turn < kAcceptsPerTurn; ++turn) {
    const int connection = accept4(listening, nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC);
    if (connection < 0) {
      const int error = errno;
      if (error == EAGAIN || error == ECONNABORTED) return true;
      failed_accepts_.Add(Cat("cannot accept xDS clients for now: ", ErrnoText(error)));
      return false;
    }
    // A health check may have reset it already, which gRPC would log as an error.
    const std::optional<std::string> peer = PeerOf(connection);
    const std::string refusal = peer ? Admit(connection, *peer, limits) : "";
    if (!peer || (!refusal.empty() && !AdmitToRefuse(connection, *peer, refusal, limits))) {
      close(connection);
      continue;
    }
    Tune(connection, options_.stall_timeout);
    grpc::experimental::ExternalConnectionAcceptor::NewConnectionParameters parameters;
    parameters.listener_fd = listening;
    parameters.fd = connection;
    acceptor_->HandleNewConnection(&parameters);
  }
  return true;
}

std::string Gate::Admit(int connection, const std::string& peer, const Limits& limits) {
  const std::string host = RemoteHostOf(peer);
  const MutexLock lock(mutex_);
  if (admitted_count_ >= limits.admitted && !std::exchange(recounted_, true)) ForgetAllClosed();
  if (admitted_count_ >= limits.admitted) return limits.reason;
  ByPeer& of_host = admitted_[host];
  const auto is_full = [&] {
    return !host.empty() && of_host.size() / 2 >= options_.max_streams_per_address;
  };
  if (is_full() && recounted_hosts_.insert(host).second) ForgetClosed(of_host);
  if (is_full())
    return Cat(host, " is at the limit of ", of_host.size(), " connections for one address");
  of_host.emplace(peer, Admitted{connection, InodeOf(connection)});
  ++admitted_count_;
  return "";
}

void Gate::ForgetClosed(ByPeer& connections) {
  admitted_count_ -= std::erase_if(connections, [](const auto& one) {
    return InodeOf(one.second.descriptor) != one.second.inode;
  });
}

void Gate::ForgetAllClosed() {
  for (auto& [host, connections] : admitted_) ForgetClosed(connections);
  std::erase_if(admitted_, [](const auto& host) { return host.second.empty(); });
}

bool Gate::AdmitToRefuse(int connection, const std::string& peer, const std::string& reason,
                         const Limits& limits) {
  refusals_.Add("refusing xDS clients: " + reason);
  const MutexLock lock(mutex_);
  const int copy = refused_.size() < limits.refused ? fcntl(connection, F_DUPFD_CLOEXEC, 0) : -1;
  if (copy >= 0) refused_.emplace_back(copy, peer, reason, After(kRefusedKept));
  return copy >= 0;
}

bool Gate::ShutOutRefused() {
  const MutexLock lock(mutex_);
  for (; !refused_.empty() && refused_.front().until <= RealClock()->Now(); refused_.pop_front()) {
    shutdown(refused_.front().socket.get(), SHUT_RDWR);
  }
  return !refused_.empty();
}

absl::Status Gate::Refusal(const std::string& peer) const {
  const MutexLock lock(mutex_);
  const auto found = std::ranges::find(refused_, peer, &Refused::peer);
  return found == refused_.end() ? absl::OkStatus() : absl::ResourceExhaustedError(found->reason);
}

bool Gate::Disconnect(const std::string& peer) {
  const MutexLock lock(mutex_);
  const auto host = admitted_.find(RemoteHostOf(peer));
  if (peer.empty() || host == admitted_.end()) return false;
  bool had_one = false;
  for (auto [next, end] = host->second.equal_range(peer); next != end; --admitted_count_) {
    had_one |= ShutDownIfOpen(next->second.descriptor, next->second.inode);
    next = host->second.erase(next);
  }
  return had_one;
}

void Gate::Sweep(const std::set<std::string>& peers_with_streams) {
  const MutexLock lock(mutex_);
  for (auto& [host, connections] : admitted_) {
    for (auto& [peer, connection] : connections) {
      connection.idle_sweeps = peers_with_streams.contains(peer) ? 0 : connection.idle_sweeps + 1;
      if (connection.idle_sweeps == 3) ShutDownIfOpen(connection.descriptor, connection.inode);
    }
  }
}

void Gate::Drain(Duration time) {
  Stop();
  std::vector<Admitted> open;
  MutexLock lock(mutex_);
  ForgetAllClosed();
  for (const auto& [host, connections] : admitted_) {
    for (const auto& [peer, connection] : connections) open.push_back(connection);
  }
  lock.Unlock();
  LetGoGradually(open.size(), time,
                 [&](size_t turn) { ShutDownIfOpen(open[turn].descriptor, open[turn].inode); });
}

}  // namespace podreg::internal

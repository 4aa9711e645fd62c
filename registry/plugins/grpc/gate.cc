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
constexpr size_t kMaxRefusedKept = 8;
constexpr int kRefusedKeptMs = 1000;
constexpr int kAcceptsPerTurn = 64;
// Otherwise the kernel queues megabytes for each client that does not read.
constexpr int kMaxUnsentBytes = 16 << 10;

ino_t InodeOf(int fd) {
  struct stat status{};
  return fstat(fd, &status) == 0 && S_ISSOCK(status.st_mode) ? status.st_ino : 0;
}

// How an HTTP/2 server turns a connection away: an empty SETTINGS frame, and a GOAWAY frame with
// no stream processed, the code ENHANCE_YOUR_CALM, and a text.
std::string Refusal(std::string_view reason) {
  reason = reason.substr(0, 200);
  const std::string settings{0, 0, 0, 0x4, 0, 0, 0, 0, 0};
  const std::string goaway{0, 0, static_cast<char>(8 + reason.size()), 0x7, 0, 0, 0, 0, 0};
  const std::string last_stream_and_code{0, 0, 0, 0, 0, 0, 0, 0xb};
  return Cat(settings, goaway, last_stream_and_code, reason);
}

}  // namespace

absl::Status Gate::Start() {
  wake_.Reset(eventfd(0, EFD_CLOEXEC));
  if (wake_.get() < 0) {
    return absl::ResourceExhaustedError(Cat("cannot accept xDS clients: ", ErrnoText(errno)));
  }
  return worker_.Start([this](const std::stop_token& stop) { Run(stop); });
}

void Gate::Run(const std::stop_token& stop) {
  const std::stop_callback wake(stop, [this] { eventfd_write(wake_.get(), 1); });
  std::vector<pollfd> watched{{wake_.get(), POLLIN, 0}};
  for (const Descriptor& socket : listener_.sockets) watched.push_back({socket.get(), POLLIN, 0});
  while (!stop.stop_requested()) {
    if (poll(watched.data(), watched.size(), refused_.empty() ? -1 : kRefusedKeptMs) == 0) {
      refused_.clear();
    }
    for (const Descriptor& socket : listener_.sockets) {
      if (AcceptWaiting(socket.get())) continue;
      refused_.clear();
      Sleep(*RealClock(), Duration(100), stop);
    }
  }
  refused_.clear();
  listener_.sockets.clear();
}

bool Gate::AcceptWaiting(int listening) {
  const Limit limit = PresentLimit();
  bool counted = false;
  for (int turn = 0; turn < kAcceptsPerTurn; ++turn) {
    const int fd = accept4(listening, nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC);
    if (fd < 0) {
      const int error = errno;
      if (error == EAGAIN || error == ECONNABORTED) return true;
      WarnSeldom(Cat("cannot accept xDS clients for now: ", ErrnoText(error)));
      return false;
    }
    if (admitted_.size() >= limit.connections && !std::exchange(counted, true)) ForgetClosed();
    admitted_.size() < limit.connections ? LetIn(listening, fd) : Refuse(fd, limit);
  }
  return true;
}

Gate::Limit Gate::PresentLimit() const {
  rlimit descriptors{};
  getrlimit(RLIMIT_NOFILE, &descriptors);
  const size_t all = descriptors.rlim_cur;
  // The refused that are kept, the one being accepted, `wake_`, and the listening sockets.
  const size_t own = kMaxRefusedKept + 2 + listener_.sockets.size();
  const size_t unreserved = all - std::min(all, options_.reserved_descriptors);
  const size_t room = std::max(unreserved, own + kMinConnections) - own;
  if (room > kSpareConnections && room - kSpareConnections > options_.max_streams) {
    return {options_.max_streams + kSpareConnections,
            Cat("its limit of streams and ", kSpareConnections, " more")};
  }
  return {room, Cat("as it may open ", all, " files and reserves ", options_.reserved_descriptors,
                    "; raise that limit (ulimit -n)")};
}

void Gate::ForgetClosed() {
  std::erase_if(admitted_, [](const auto& one) { return InodeOf(one.first) != one.second; });
}

void Gate::LetIn(int listening, int fd) {
  // A health check may have reset it already, which gRPC would log as an error.
  sockaddr peer{};
  if (socklen_t size = sizeof peer; getpeername(fd, &peer, &size) != 0) {
    close(fd);
    return;
  }
  // A Unix socket has none of these, and needs none.
  const auto set = [fd](int option, int value) {
    setsockopt(fd, IPPROTO_TCP, option, &value, sizeof value);
  };
  set(TCP_NODELAY, 1);
  set(TCP_NOTSENT_LOWAT, kMaxUnsentBytes);
  // A cancelled stream keeps its response until the socket takes it, or fails.
  set(TCP_USER_TIMEOUT, static_cast<int>(std::min<Duration::rep>(options_.stall_timeout.count(),
                                                                 std::numeric_limits<int>::max())));
  admitted_[fd] = InodeOf(fd);
  admit_(listening, fd);
}

void Gate::Refuse(int fd, const Limit& limit) {
  const std::string reason =
      Cat("this server is at its limit of ", limit.connections, " connections, ", limit.cause);
  ++refusals_;
  WarnSeldom("refusing xDS clients: " + reason);
  const std::string frames = Refusal(reason);
  send(fd, frames.data(), frames.size(), MSG_NOSIGNAL);
  shutdown(fd, SHUT_WR);
  refused_.emplace_back(fd);
  if (refused_.size() > kMaxRefusedKept) refused_.pop_front();
}

void Gate::WarnSeldom(const std::string& message) {
  if (RealClock()->Now() < next_warning_) return;
  next_warning_ = After(std::chrono::seconds(10));
  Log(LogLevel::kWarning, message);
}

}  // namespace podreg::internal

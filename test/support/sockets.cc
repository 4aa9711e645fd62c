#include "test/support/sockets.h"

#include <linux/sockios.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <chrono>
#include <stdexcept>

#include "client/base/strings.h"

namespace podreg::test {
namespace {

using internal::Cat;

sockaddr_in Loopback(int port) {
  return {AF_INET, htons(static_cast<uint16_t>(port)), {htonl(INADDR_LOOPBACK)}, {}};
}

void SendAtOnce(int fd) {
  const int on = 1;
  setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
}

// It gives up after a second, as a peer that has gone acknowledges nothing.
void AwaitAcknowledgement(int fd) {
  int unacknowledged = 0;
  for (int tries = 0; tries < 100; ++tries) {
    if (ioctl(fd, SIOCOUTQ, &unacknowledged) != 0 || unacknowledged == 0) return;
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
  }
}

// Returns the port.
template <typename Address>
int Listen(int fd, Address address, in_port_t Address::* port) {
  socklen_t size = sizeof address;
  auto* generic = reinterpret_cast<sockaddr*>(&address);
  if (bind(fd, generic, size) != 0 || listen(fd, 128) != 0 ||
      getsockname(fd, generic, &size) != 0) {
    throw std::runtime_error("cannot listen on loopback");
  }
  return ntohs(address.*port);
}

}  // namespace

int Dial(int port, int from) {
  const int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
  const sockaddr_in address = Loopback(port);
  const timeval patience{.tv_sec = 60, .tv_usec = 0};
  setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof patience);
  SendAtOnce(fd);
  sockaddr_in source = Loopback(0);
  source.sin_addr.s_addr = htonl(INADDR_LOOPBACK - 1 + static_cast<unsigned>(from));
  if ((from == 1 || bind(fd, reinterpret_cast<const sockaddr*>(&source), sizeof source) == 0) &&
      connect(fd, reinterpret_cast<const sockaddr*>(&address), sizeof address) == 0) {
    return fd;
  }
  close(fd);
  return -1;
}

bool SendAll(int fd, std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t count = send(fd, bytes.data(), bytes.size(), MSG_NOSIGNAL);
    if (count <= 0) return false;
    bytes.remove_prefix(static_cast<size_t>(count));
  }
  return true;
}

std::string ReadUntil(int fd, std::string_view end) {
  std::string text;
  for (char c = 0; !text.ends_with(end) && read(fd, &c, 1) == 1;) text += c;
  return text;
}

TcpServer::TcpServer(std::function<void(int)> serve, bool ipv6)
    : serve_(std::move(serve)),
      listener_(socket(ipv6 ? AF_INET6 : AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0)),
      port_(ipv6 ? Listen(listener_.get(), sockaddr_in6{AF_INET6, 0, 0, in6addr_loopback, 0},
                          &sockaddr_in6::sin6_port)
                 : Listen(listener_.get(), Loopback(0), &sockaddr_in::sin_port)) {
  acceptor_ = std::thread([this] {
    for (int fd = 0; (fd = accept4(listener_.get(), nullptr, nullptr, SOCK_CLOEXEC)) >= 0;) {
      SendAtOnce(fd);
      const std::lock_guard lock(mutex_);
      connections_.remove_if([](Connection& connection) {
        const bool done = connection.done;
        if (done) connection.thread.join();
        return done;
      });
      Connection& connection = connections_.emplace_back();
      connection.socket.Reset(fd);
      connection.thread = std::thread([this, fd, &connection] {
        serve_(fd);
        shutdown(fd, SHUT_RDWR);
        connection.done = true;
      });
    }
  });
}

TcpServer::~TcpServer() {
  shutdown(listener_.get(), SHUT_RDWR);
  acceptor_.join();
  ForEachConnection([](int fd) { shutdown(fd, SHUT_RDWR); });
  for (Connection& connection : connections_) connection.thread.join();
}

void TcpServer::ForEachConnection(const std::function<void(int)>& visit) {
  const std::lock_guard lock(mutex_);
  for (const Connection& connection : connections_) visit(connection.socket.get());
}

void Exchange::Reply(int code, std::string_view body, std::string_view type,
                     std::string_view extra_headers) const {
  SendAll(fd, Cat("HTTP/1.1 ", code, " X\r\nConnection: close\r\nContent-Type: ", type,
                  "\r\nContent-Length: ", body.size(), "\r\n", extra_headers, "\r\n", body));
}

void Exchange::Begin(std::string_view type) const {
  SendAll(fd, Cat("HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Type: ", type,
                  "\r\nTransfer-Encoding: chunked\r\n\r\n"));
}

bool Exchange::Chunk(std::string_view bytes) const {
  return SendAll(fd, Cat(absl::Hex(bytes.size()), "\r\n", bytes, "\r\n"));
}

void Exchange::Hang() const {
  pollfd gone{.fd = fd, .events = POLLRDHUP, .revents = 0};
  poll(&gone, 1, -1);
}

ScriptedServer::ScriptedServer(std::function<void(const Exchange&)> script)
    : server_([this, script = std::move(script)](int fd) {
        const Exchange exchange{.fd = fd, .head = ReadUntil(fd, "\r\n\r\n")};
        {
          const std::lock_guard lock(mutex_);
          requests_.push_back(exchange.head);
        }
        script(exchange);
      }) {}

std::vector<std::string> ScriptedServer::requests() const {
  const std::lock_guard lock(mutex_);
  return requests_;
}

Relay::Relay(int target_port, Kind kind) : Relay([target_port] { return target_port; }, kind) {}

Relay::Relay(std::function<int()> choose, Kind kind)
    : choose_(std::move(choose)),
      kind_(kind),
      server_([this](int fd) { Forward(fd); }, kind == Kind::kIpv6) {}

void Relay::Forward(int fd) {
  if (!open_) return;
  if (kind_ == Kind::kHttpProxy) {
    const std::string request = ReadUntil(fd, "\r\n\r\n");
    const std::lock_guard lock(mutex_);
    tunnels_ += request;
    SendAll(fd, "HTTP/1.1 200 OK\r\n\r\n");
  }
  const int blackholes = blackholes_;
  const internal::Descriptor target(Dial(choose_(), from_));
  std::array<pollfd, 2> ends{{{fd, POLLIN, 0}, {target.get(), POLLIN, 0}}};
  std::array<char, 16384> buffer{};
  while (target.get() >= 0 && poll(ends.data(), ends.size(), -1) > 0) {
    while (frozen_) std::this_thread::sleep_for(std::chrono::milliseconds(10));
    if (blackholes != blackholes_) {
      Exchange{.fd = fd, .head = ""}.Hang();
      return;
    }
    const size_t from = ends[0].revents != 0 ? 0 : 1;
    const ssize_t count = read(ends[from].fd, buffer.data(), buffer.size());
    if (count <= 0 || !SendAll(ends[1 - from].fd, {buffer.data(), static_cast<size_t>(count)}))
      return;
    if (from == 1) bytes_ += count;
  }
}

std::string Relay::tunnels() const {
  const std::lock_guard lock(mutex_);
  return tunnels_;
}

void Relay::Cut() {
  open_ = false;
  server_.ForEachConnection([](int fd) { shutdown(fd, SHUT_RDWR); });
}

void Relay::Blackhole() {
  ++blackholes_;
  server_.ForEachConnection([](int fd) {
    // Only incoming packets are dropped, and a retransmission would show the peer a live path.
    AwaitAcknowledgement(fd);
    // Loopback packets have a TTL of 64. Unlike a socket filter, this needs no privilege.
    const int unreachable = 255;
    if (setsockopt(fd, IPPROTO_IP, IP_MINTTL, &unreachable, sizeof unreachable) != 0) {
      throw std::runtime_error("cannot make a socket drop its packets");
    }
  });
}

}  // namespace podreg::test

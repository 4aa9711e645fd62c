#include "registry/plugins/grpc/listener.h"

#include <netdb.h>
#include <netinet/in.h>
#include <sys/socket.h>
#include <sys/un.h>

#include <cerrno>
#include <limits>
#include <memory>

#include "client/base/host_port.h"
#include "client/base/status.h"

namespace podreg::internal {
namespace {

constexpr std::string_view kAbstractScheme = "unix-abstract:";

// Adds one socket. Returns 0, or the errno.
int Open(const void* address, size_t size, Listener& listener) {
  const auto* at = static_cast<const sockaddr*>(address);
  const int fd = socket(at->sa_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
  if (fd < 0) return errno;
  listener.sockets.emplace_back(fd);
  const int on = 1;
  const int off = 0;
  setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on);
  if (at->sa_family == AF_INET6) setsockopt(fd, IPPROTO_IPV6, IPV6_V6ONLY, &off, sizeof off);
  // The kernel cuts the backlog to its own limit.
  if (bind(fd, at, static_cast<socklen_t>(size)) == 0 &&
      listen(fd, std::numeric_limits<int>::max()) == 0) {
    return 0;
  }
  const int error = errno;
  listener.sockets.pop_back();
  return error;
}

in_port_t& PortIn(sockaddr* address) {
  void* any = address;
  return address->sa_family == AF_INET6 ? static_cast<sockaddr_in6*>(any)->sin6_port
                                        : static_cast<sockaddr_in*>(any)->sin_port;
}

// Succeeds if it can listen on any of the addresses of the host. A taken port is AlreadyExists.
absl::StatusOr<Listener> ListenOnHost(const std::string& host, uint16_t port) {
  addrinfo hints{};
  hints.ai_socktype = SOCK_STREAM;
  addrinfo* found = nullptr;
  if (const int error = getaddrinfo(host.c_str(), nullptr, &hints, &found); error != 0) {
    return absl::UnavailableError(gai_strerror(error));
  }
  const std::unique_ptr<addrinfo, decltype(&freeaddrinfo)> owner(found, freeaddrinfo);
  Listener listener;
  int error = 0;
  for (addrinfo* one = found; one != nullptr; one = one->ai_next) {
    PortIn(one->ai_addr) = htons(port);
    error = Open(one->ai_addr, one->ai_addrlen, listener);
    // A hosts file may give one address twice, so only the first can prove the port taken.
    if (error == EADDRINUSE && listener.sockets.empty()) break;
    if (error != 0) continue;
    getsockname(listener.sockets.back().get(), one->ai_addr, &one->ai_addrlen);
    listener.port = port = ntohs(PortIn(one->ai_addr));
  }
  if (!listener.sockets.empty()) return listener;
  return error == EADDRINUSE ? absl::AlreadyExistsError(ErrnoText(error))
                             : absl::UnavailableError(ErrnoText(error));
}

absl::StatusOr<Listener> ListenOnAbstract(std::string_view name) {
  sockaddr_un address{.sun_family = AF_UNIX, .sun_path = {}};
  if (name.size() >= sizeof address.sun_path) return Invalid("the name is too long");
  name.copy(&address.sun_path[1], name.size());
  // gRPC gives this port for any Unix socket.
  Listener listener{.sockets = {}, .port = 1};
  const int error = Open(&address, offsetof(sockaddr_un, sun_path) + 1 + name.size(), listener);
  if (error != 0) return absl::UnavailableError(ErrnoText(error));
  return listener;
}

}  // namespace

bool CanListenOn(const std::string& address) {
  return address.starts_with(kAbstractScheme) ||
         (!address.starts_with("unix:") && SplitListenAddress(address));
}

absl::StatusOr<Listener> Listen(const std::string& address) {
  if (address.starts_with(kAbstractScheme)) {
    return ListenOnAbstract(address.substr(kAbstractScheme.size()));
  }
  const std::optional<HostPort> parts = SplitListenAddress(address);
  if (!parts) return Invalid("it is not HOST:PORT or :PORT");
  if (!parts->host.empty() && parts->host != "::" && parts->host != "0.0.0.0") {
    return ListenOnHost(std::string(parts->host), parts->number);
  }
  absl::StatusOr<Listener> both = ListenOnHost("::", parts->number);
  if (both.ok() || absl::IsAlreadyExists(both.status())) return both;
  return ListenOnHost("0.0.0.0", parts->number);
}

}  // namespace podreg::internal

// A service written against release 0.1: it echoes over TCP, announces itself, and keeps calling a
// peer service until SIGTERM. It must compile and work, unchanged, with every later release.
#include <arpa/inet.h>
#include <podreg/registry/registry.h>
#include <podreg/registry/selector.h>
#include <poll.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <iostream>
#include <sstream>
#include <thread>

namespace {

using namespace std::chrono_literals;

template <typename... Parts>
void Say(const Parts&... parts) {
  std::ostringstream line;
  (line << ... << parts) << "\n";
  std::cerr << line.str();
}

int Fail(const absl::Status& status) {
  Say(status);
  return 1;
}

// Its calls give up after five seconds.
class Socket {
 public:
  explicit Socket(int fd = socket(AF_INET, SOCK_STREAM, 0)) : fd_(fd) {
    const timeval limit{.tv_sec = 5, .tv_usec = 0};
    setsockopt(fd_, SOL_SOCKET, SO_RCVTIMEO, &limit, sizeof limit);
    setsockopt(fd_, SOL_SOCKET, SO_SNDTIMEO, &limit, sizeof limit);
  }
  Socket(const Socket&) = delete;
  Socket& operator=(const Socket&) = delete;
  ~Socket() { close(fd_); }

  // Returns the port, or 0.
  uint16_t Listen(const std::string& host) const {
    sockaddr_in address = Address(host, 0);
    auto* generic = reinterpret_cast<sockaddr*>(&address);
    socklen_t size = sizeof address;
    if (bind(fd_, generic, size) != 0 || listen(fd_, 16) != 0) return 0;
    getsockname(fd_, generic, &size);
    return ntohs(address.sin_port);
  }

  void Serve(const std::stop_token& stop) const {
    for (pollfd waiting{.fd = fd_, .events = POLLIN, .revents = 0}; !stop.stop_requested();) {
      if (poll(&waiting, 1, 100) <= 0) continue;
      const Socket peer(accept(fd_, nullptr, nullptr));
      std::array<char, 256> buffer{};
      for (ssize_t size = 0; (size = read(peer.fd_, buffer.data(), buffer.size())) > 0;) {
        send(peer.fd_, buffer.data(), static_cast<size_t>(size), MSG_NOSIGNAL);
      }
    }
  }

  bool Ping(const std::string& host, uint16_t port) const {
    const sockaddr_in address = Address(host, port);
    std::string reply(4, ' ');
    return connect(fd_, reinterpret_cast<const sockaddr*>(&address), sizeof address) == 0 &&
           send(fd_, "ping", 4, MSG_NOSIGNAL) == 4 &&
           recv(fd_, reply.data(), 4, MSG_WAITALL) == 4 && reply == "ping";
  }

 private:
  static sockaddr_in Address(const std::string& host, uint16_t port) {
    return {AF_INET, htons(port), {inet_addr(host.c_str())}, {}};
  }

  const int fd_;
};

void CallPeer(const podreg::Selector& selector) {
  auto choice = selector.Pick();  // round robin, leaving out nodes that keep failing
  if (!choice.ok()) return Say("no peer: ", choice.status());
  const bool answered = Socket().Ping(choice->node().host(), choice->node().port());
  answered ? choice->ReportSuccess() : choice->ReportFailure();
  Say(choice->node().pod, answered ? " answered" : " failed");
}

int Run(const std::string& name, const std::string& peer, const std::string& ip,
        const std::stop_token& stop) {
  const Socket listener;
  const uint16_t port = listener.Listen(ip);
  if (port == 0) return Fail(absl::UnavailableError("cannot listen on " + ip));
  const std::jthread server([&](const std::stop_token& end) { listener.Serve(end); });

  podreg::SetLogSink([](podreg::LogLevel, std::string_view text) { Say("podreg: ", text); });
  auto registry = podreg::OpenRegistry("kubernetes");
  if (!registry.ok()) return Fail(registry.status());
  // Waits for the first sync, its failure or `stop`. `replay` starts with the nodes that exist.
  auto changes = (*registry)->Subscribe({.service = peer, .replay = true, .stop = stop},
                                        [](const podreg::Result& change) { Say(change); });
  if (!changes.ok()) return Fail(changes.status());
  auto selector = podreg::Selector::Create(*registry, peer);
  if (!selector.ok()) return Fail(selector.status());

  auto announcement = (*registry)->Announce(
      {.name = name, .version = "1", .nodes = {{.address = ":" + std::to_string(port)}}});
  if (!announcement.ok()) return Fail(announcement.status());
  Say(podreg::ToString(announcement->report().state), ", ", (*registry)->Health());
  for (; !stop.stop_requested(); std::this_thread::sleep_for(100ms)) CallPeer(*selector);

  const absl::Status withdrawn = announcement->Withdraw();
  std::this_thread::sleep_for(500ms);  // keep serving while callers learn of it
  return withdrawn.ok() ? 0 : Fail(withdrawn);
}

}  // namespace

int main(int argc, char** argv) {
  const char* ip = std::getenv("POD_IP");  // NOLINT(concurrency-mt-unsafe): there is one thread
  if (argc != 3 || ip == nullptr)
    return Fail(absl::InvalidArgumentError("usage: POD_IP=IP echo_0_1 NAME PEER"));
  // Before any thread starts, so that all of them inherit the mask.
  sigset_t term;
  sigemptyset(&term);
  sigaddset(&term, SIGTERM);
  pthread_sigmask(SIG_BLOCK, &term, nullptr);
  std::stop_source stop;
  std::thread([term, stop]() mutable {
    int number = 0;
    sigwait(&term, &number);
    stop.request_stop();
  }).detach();
  return Run(argv[1], argv[2], ip, stop.get_token());
}

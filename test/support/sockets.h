// Servers on loopback for what the real API server cannot be made to do.
#pragma once

#include <atomic>
#include <functional>
#include <list>
#include <mutex>
#include <string>
#include <string_view>
#include <thread>
#include <vector>

#include "client/base/file.h"

namespace podreg::test {

// A connected socket, or -1. `from` counts the loopback addresses: 2 is 127.0.0.2.
int Dial(int port, int from = 1);
bool SendAll(int fd, std::string_view bytes);
// Up to and including the first `end`, or whatever came before the connection closed.
std::string ReadUntil(int fd, std::string_view end);

// Serves each connection on a thread of its own.
class TcpServer {
 public:
  explicit TcpServer(std::function<void(int fd)> serve, bool ipv6 = false);
  TcpServer(const TcpServer&) = delete;
  TcpServer& operator=(const TcpServer&) = delete;
  ~TcpServer();

  int port() const { return port_; }
  void ForEachConnection(const std::function<void(int fd)>& visit);

 private:
  struct Connection {
    internal::Descriptor socket;
    std::thread thread;
    std::atomic<bool> done = false;
  };

  const std::function<void(int)> serve_;
  internal::Descriptor listener_;
  int port_ = 0;
  std::mutex mutex_;
  std::list<Connection> connections_;
  std::thread acceptor_;
};

// One request to a ScriptedServer. The connection closes when the script returns.
struct Exchange {
  int fd;
  // The request line and the headers.
  std::string head;

  bool IsWatch() const { return head.find("watch=true") != std::string::npos; }
  void Reply(int code, std::string_view body, std::string_view type = "application/json",
             std::string_view extra_headers = "") const;
  // Starts a chunked 200.
  void Begin(std::string_view type = "application/json") const;
  bool Chunk(std::string_view bytes) const;
  void End() const { SendAll(fd, "0\r\n\r\n"); }
  // Until the client goes away.
  void Hang() const;
};

class ScriptedServer {
 public:
  explicit ScriptedServer(std::function<void(const Exchange&)> script);

  std::string url() const { return "http://127.0.0.1:" + std::to_string(server_.port()); }
  std::vector<std::string> requests() const;

 private:
  mutable std::mutex mutex_;
  std::vector<std::string> requests_;
  TcpServer server_;
};

// Forwards connections to a port, and can break the path.
class Relay {
 public:
  enum class Kind { kPlain, kIpv6, kHttpProxy };

  explicit Relay(int target_port, Kind kind = Kind::kPlain);
  // As a load balancer: `choose` gives each connection's target.
  explicit Relay(std::function<int()> choose, Kind kind = Kind::kPlain);
  ~Relay() { frozen_ = false; }

  int port() const { return server_.port(); }
  std::string url() const { return "https://127.0.0.1:" + std::to_string(port()); }
  // The CONNECT requests that it has had as a proxy. It dials only its own target.
  std::string tunnels() const;
  // What the target has sent since the last call.
  double TakeBytes() { return static_cast<double>(bytes_.exchange(0)); }

  // Closes the open connections, and every new one until Restore.
  void Cut();
  // Holds back the bytes of every connection until Restore, and lets TCP seem healthy.
  void Freeze() { frozen_ = true; }
  void Restore() {
    open_ = true;
    frozen_ = false;
  }
  // The open connections drop every packet from now on, and send nothing.
  void Blackhole();
  // New connections reach the target from this address, as for Dial.
  void DialFrom(int from) { from_ = from; }

 private:
  void Forward(int fd);

  const std::function<int()> choose_;
  const Kind kind_;
  std::atomic<bool> open_ = true;
  std::atomic<bool> frozen_ = false;
  std::atomic<int> blackholes_ = 0;
  std::atomic<int> from_ = 1;
  std::atomic<long> bytes_ = 0;
  mutable std::mutex mutex_;
  std::string tunnels_;
  TcpServer server_;
};

}  // namespace podreg::test

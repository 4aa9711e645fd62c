// Two podregd behind what stands in for their Service, each with its own path to the API server.
#pragma once

#include <csignal>
#include <random>

#include "test/cluster/fixture.h"
#include "test/support/sockets.h"

namespace podreg::test {

struct DaemonReplica {
  explicit DaemonReplica(const Space& of) : space(of) {}

  void Start() {
    process.emplace(Argv{BuiltProgram("podregd"), "--kubeconfig", space.kubeconfig(), "--server",
                         path.url(), "--xds", Cat("127.0.0.1:", xds_port), "--http",
                         Cat("127.0.0.1:", http_port)});
    Await("a replica", [&] { return IsReady(); });
  }

  void Restart() {
    process->Signal(SIGTERM);
    if (process->Wait() != 0) throw std::runtime_error("podregd failed: " + process->err());
    Start();
  }

  HttpReply Get(const std::string& route) const {
    return Fetch({.url = Cat("http://127.0.0.1:", http_port, route)});
  }
  bool IsReady() const { return Get("/readyz").code == 200; }
  double Metric(const std::string& name) const {
    const std::string metrics = Get("/metrics").body;
    return std::stod(metrics.substr(metrics.find("\n" + name + " ") + name.size() + 2));
  }

  const Space& space;
  Relay path{space.cluster().port()};
  const int xds_port = FreePort();
  const int http_port = FreePort();
  std::optional<Process> process;
};

class ReplicaSet {
 public:
  explicit ReplicaSet(const Space& space) : first(space), second(space) {
    first.Start();
    second.Start();
    Probe();
    prober_ = std::jthread([this](const std::stop_token& stop) {
      while (!stop.stop_requested()) {
        std::this_thread::sleep_for(500ms);
        Probe();
      }
    });
  }

  int xds_port() const { return xds_.port(); }
  int http_port() const { return http_.port(); }

  DaemonReplica first;
  DaemonReplica second;
  // If set, it gets every new connection. Otherwise one of those that were ready at the last probe.
  std::atomic<const DaemonReplica*> only = nullptr;

 private:
  void Probe() {
    first_is_ready_ = first.IsReady();
    second_is_ready_ = second.IsReady();
  }

  const DaemonReplica& Choose() const {
    if (const DaemonReplica* chosen = only) return *chosen;
    if (first_is_ready_ != second_is_ready_) return first_is_ready_ ? first : second;
    return std::random_device()() % 2 == 0 ? first : second;
  }

  std::atomic<bool> first_is_ready_ = false;
  std::atomic<bool> second_is_ready_ = false;
  Relay xds_{[this] { return Choose().xds_port; }};
  Relay http_{[this] { return Choose().http_port; }};
  std::jthread prober_;
};

}  // namespace podreg::test

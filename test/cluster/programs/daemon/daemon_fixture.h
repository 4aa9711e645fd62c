// A podregd on fixed ports, which reaches the API server through a relay.
#pragma once

#include "test/cluster/fixture.h"
#include "test/support/sockets.h"

namespace podreg::test {

struct WithDaemon : InCluster {
  Relay relay{cluster.port()};
  int xds_port = FreePort();
  int http_port = FreePort();
  std::optional<Process> daemon;

  void Launch(const Argv& extra = {}) {
    Argv argv{BuiltProgram("podregd"),
              "--kubeconfig",
              space.kubeconfig(),
              "--server",
              relay.url(),
              "--xds",
              Cat("127.0.0.1:", xds_port),
              "--http",
              Cat("127.0.0.1:", http_port)};
    argv.insert(argv.end(), extra.begin(), extra.end());
    daemon.reset();
    daemon.emplace(argv).AwaitOutput("HTTP on");
  }

  void LaunchReady(const Argv& extra = {}) {
    Launch(extra);
    Await("podregd", [&] { return Get("/readyz").code == 200; });
  }

  std::string Url(const std::string& path) const {
    return Cat("http://127.0.0.1:", http_port, path);
  }
  HttpReply Get(const std::string& path) const { return Fetch({.url = Url(path)}); }
  bool HasMetric(const std::string& line) const {
    return Eventually([&] { return Contains(Get("/metrics").body, "\n" + line + "\n"); });
  }
};

}  // namespace podreg::test

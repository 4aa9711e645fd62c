// How long a registry with default settings takes to notice a fault, and to stop during one.
#pragma once

#include <csignal>

#include "test/support/sockets.h"
#include "test/tools/soak/pods.h"

namespace podreg::test {

inline void TimeDefaultReactions(const Space& space, ChurnedPods& pods) {
  const auto time = [](const char* what, const std::function<void()>& step) {
    const auto start = std::chrono::steady_clock::now();
    step();
    const std::chrono::duration<double> taken = std::chrono::steady_clock::now() - start;
    std::printf("%s after %g s\n", what, taken.count());
  };
  const ControlPlane& cluster = space.cluster();
  Relay relay(cluster.port());
  auto registry =
      OpenRegistry("kubernetes",
                   {.connection = {.kubeconfig = space.kubeconfig(), .server = relay.url()}})
          .value();
  Subscription subscription = registry->Subscribe({}, [](const Result&) {}).value();
  const auto await_watch = [&] {
    const uint64_t events = registry->Stats().events;
    Await("an open watch", [&] {
      pods.Churn(Duration(1));
      return registry->Stats().events > events;
    });
  };
  const auto await_stale = [&] {
    Await("a stale view", [&] { return !registry->Health().synced(); });
  };
  await_watch();
  relay.Blackhole();
  time("a dead path was noticed", await_stale);
  await_watch();
  cluster.SignalApiServer(SIGSTOP);
  time("a frozen server was noticed", await_stale);
  std::this_thread::sleep_for(std::chrono::seconds(2));
  time("a registry that was waiting for it had stopped", [&] {
    subscription.Stop();
    registry.reset();
  });
  cluster.SignalApiServer(SIGCONT);
}

}  // namespace podreg::test

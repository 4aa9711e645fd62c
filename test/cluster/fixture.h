// The control plane that the cases of one run share, and a namespace for each case.
#pragma once

#include "test/support/space.h"
#include "test/support/testing.h"

namespace podreg::test {

// It starts on first use. If it cannot, the test fails.
inline ControlPlane& SharedCluster() {
  // Without the watch cache, compacting etcd is what expires a version.
  static ControlPlane cluster(
      internal::Env("PODREG_TEST_NO_WATCH_CACHE").empty() ? Argv{} : Argv{"--watch-cache=false"});
  return cluster;
}

struct InCluster {
  ControlPlane& cluster = SharedCluster();
  Space space{cluster};

  // The id and address of the node that Declaring gives a pod.
  std::string NodeOf(const std::string& pod, const std::string& ip = "127.0.0.1") const {
    return Cat(pod, ".", space.name(), ":8080=", ip, ":8080");
  }

  Argv Podreg(Argv arguments) const {
    arguments.insert(arguments.begin(),
                     {BuiltProgram("podreg"), "--kubeconfig", space.kubeconfig()});
    return arguments;
  }
};

// Whether a program exited with `code`, said `part` on stderr and printed no result.
inline bool Refused(const Outcome& outcome, int code, std::string_view part) {
  UNSCOPED_INFO("exit " << outcome.code << ": " << outcome.out << outcome.err);
  return outcome.code == code && outcome.out.empty() && Contains(outcome.err, part);
}

}  // namespace podreg::test

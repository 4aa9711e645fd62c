// Real greeter_server processes, each on a pod and a loopback address of its own.
#pragma once

#include <csignal>
#include <map>
#include <string>

#include "test/support/observers.h"
#include "test/support/space.h"

namespace podreg::test {

class Greeters {
 public:
  explicit Greeters(const Space& space) : space_(space) {}

  // Returns what the new server answers to a call.
  std::string Start(const std::string& pod, const std::string& version,
                    const std::string& share = "", const std::string& zone = "") {
    const std::string ip = "127.0.0." + std::to_string(++last_host_);
    PodSpec spec{.ip = ip, .node = "node"};
    if (!zone.empty()) spec.labels["topology.kubernetes.io/zone"] = zone;
    space_.AddPod(pod, spec);
    Argv argv{BuiltProgram("greeter_server"), version, ip, port_};
    if (!share.empty()) argv.push_back(share);
    servers_.try_emplace(
        pod, argv, ProcessOptions{.env = {{"KUBECONFIG", space_.kubeconfig()}, {"POD_NAME", pod}}});
    return version + " at " + ip;
  }

  // Its pod stays listed.
  void Kill(const std::string& pod) { servers_.erase(pod); }

  // As the kubelet does it: the pod turns Terminating, and its process gets SIGTERM.
  void BeginToTerminate(const std::string& pod) {
    space_.DeletePod(pod, true);
    servers_.at(pod).Signal(SIGTERM);
  }

  // The same, and then each goes once it has drained.
  void Terminate(const Lines& pods) {
    for (const std::string& pod : pods) BeginToTerminate(pod);
    for (const std::string& pod : pods) {
      if (servers_.at(pod).Wait() != 0) throw std::runtime_error(servers_.at(pod).err());
      servers_.erase(pod);
      space_.DeletePod(pod);
    }
  }

 private:
  const Space& space_;
  const std::string port_ = std::to_string(FreePort());
  int last_host_ = 1;
  std::map<std::string, Process> servers_;
};

// How many of a client's lines, from `first` on, tell of a failed call.
inline long FailedCalls(const Process& client, size_t first = 0) {
  const Lines lines = client.lines();
  return std::count_if(lines.begin() + static_cast<long>(first), lines.end(),
                       [](const std::string& line) { return line.starts_with("failed"); });
}

}  // namespace podreg::test

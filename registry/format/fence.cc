#include "registry/format/fence.h"

#include "client/base/strings.h"

namespace podreg::internal {
namespace {

std::string ContainersOf(const Object& pod) {
  return pod.pod_containers() == 0 ? "" : Cat(absl::Hex(pod.pod_containers(), absl::kZeroPad16));
}

}  // namespace

Stamp StampFor(const Object& pod, std::string owner) {
  return {.restarts = pod.pod_restarts(),
          .owner = std::move(owner),
          .containers = ContainersOf(pod),
          .stopped = pod.pod_stopped_containers()};
}

std::string WhyFenced(const Stamp& stamp, const Object& pod) {
  constexpr std::string_view kRest = "; its process has not announced it again";
  if (stamp.restarts != pod.pod_restarts()) {
    return Cat("it was announced at ", stamp.restarts, " container restarts, and the pod has had ",
               pod.pod_restarts(), kRest);
  }
  // While a container waits to restart, as in CrashLoopBackOff, it keeps its id and its count.
  if (pod.pod_stopped_containers() > stamp.stopped) {
    return Cat("a container has stopped since it was announced", kRest);
  }
  // A restart count can fall back to what it was.
  if (stamp.containers.empty() || stamp.containers == ContainersOf(pod)) return "";
  return Cat("it was announced when the pod had other containers", kRest);
}

}  // namespace podreg::internal

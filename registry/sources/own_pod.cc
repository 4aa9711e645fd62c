#include "registry/sources/own_pod.h"

#include <sys/stat.h>

#include <vector>

#include "absl/strings/escaping.h"
#include "absl/strings/str_split.h"
#include "client/base/file.h"
#include "client/base/json.h"
#include "client/base/strings.h"

namespace podreg::internal {
namespace {

// Without a name if there is no token, or it is bound to no pod.
OwnPod PodOfToken(const std::string& directory) {
  const bool in_a_pod = !Env("KUBERNETES_SERVICE_HOST").empty();
  if (!in_a_pod && directory == ClientOptions().service_account_dir) return {};
  const std::vector<std::string> parts =
      absl::StrSplit(ReadFile(directory + "/token").value_or(""), '.');
  std::string payload;
  if (parts.size() != 3 || !absl::WebSafeBase64Unescape(parts[1], &payload)) return {};
  JsonParser parser;
  const absl::StatusOr<const Json*> token = parser.Parse(payload);
  if (!token.ok()) return {};
  const Json& bound = Member(**token, "kubernetes.io");
  return {.name = std::string(Text(Member(Member(bound, "pod"), "name"))),
          .source = "the service account's token",
          .namespace_name = std::string(Text(Member(bound, "namespace"))),
          .uid = std::string(Text(Member(Member(bound, "pod"), "uid")))};
}

}  // namespace

OwnPod FindOwnPod(const RegistryOptions& options) {
  OwnPod pod{.name = Env("POD_NAME"),
             .source = "POD_NAME",
             .namespace_name = Env("POD_NAMESPACE"),
             .uid = Env("POD_UID")};
  if (pod.name.empty()) {
    OwnPod bound = PodOfToken(options.client->options().service_account_dir);
    // A token says nothing of a pod that the option names, nor of another namespace.
    const bool elsewhere =
        !pod.namespace_name.empty() && pod.namespace_name != bound.namespace_name;
    if (options.pod.empty() && !bound.name.empty()) {
      if (elsewhere)
        std::tie(bound.namespace_name, bound.uid) = std::tie(pod.namespace_name, pod.uid);
      pod = std::move(bound);
    } else {
      pod.name = Env("HOSTNAME");
      pod.source = "HOSTNAME";
    }
  }
  if (pod.namespace_name.empty()) pod.namespace_name = options.client->default_namespace();
  // The uid speaks of the pod that the environment names, and of no other.
  if (!options.pod.empty()) {
    if (pod.name != options.pod) pod.uid.clear();
    pod.name = options.pod;
    pod.source = "the pod option, --pod";
  }
  if (!options.pod_namespace.empty()) {
    if (pod.namespace_name != options.pod_namespace) pod.uid.clear();
    pod.namespace_name = options.pod_namespace;
  }
  return pod;
}

std::chrono::system_clock::time_point ContainerCreation() {
  // A container runtime makes this link anew for each container, just before it starts it.
  struct stat link{};
  lstat("/dev/fd", &link);
  return std::chrono::system_clock::from_time_t(link.st_mtime);
}

}  // namespace podreg::internal

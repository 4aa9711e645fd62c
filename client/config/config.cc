#include "client/config/config.h"

#include <unistd.h>

#include <filesystem>

#include "absl/strings/ascii.h"
#include "absl/strings/str_split.h"
#include "client/base/file.h"
#include "client/base/host_port.h"
#include "client/base/status.h"
#include "client/config/kubeconfig.h"

namespace podreg::internal {
namespace {

std::vector<std::string> KubeconfigPaths(const ClientOptions& options) {
  if (!options.kubeconfig.empty()) return {options.kubeconfig};
  std::vector<std::string> paths = absl::StrSplit(Env("KUBECONFIG"), ':', absl::SkipEmpty());
  if (paths.empty() && !Env("HOME").empty()) paths.push_back(Env("HOME") + "/.kube/config");
  std::erase_if(paths, [](const std::string& path) { return access(path.c_str(), F_OK) != 0; });
  return paths;
}

bool InPod() {
  return !Env("KUBERNETES_SERVICE_HOST").empty() && !Env("KUBERNETES_SERVICE_PORT").empty();
}

absl::StatusOr<Config> InClusterConfig(const std::string& directory) {
  if (!InPod()) {
    const std::string searched = Env("KUBECONFIG").empty()
                                     ? "~/.kube/config"
                                     : "KUBECONFIG=" + Printable(Env("KUBECONFIG"), 300);
    return Invalid("no cluster is configured: there is no kubeconfig with a current context at ",
                   searched,
                   " (name one with --kubeconfig or KUBECONFIG), and KUBERNETES_SERVICE_HOST and "
                   "_PORT are not set");
  }
  Config config;
  config.server =
      "https://" + JoinHostPort(Env("KUBERNETES_SERVICE_HOST"), Env("KUBERNETES_SERVICE_PORT"));
  config.user.token.path = directory + "/token";
  PODREG_RETURN_IF_ERROR(
      Annotate(ReadFile(config.user.token.path).status(),
               "the pod has no service account token (is automountServiceAccountToken off?)"));
  config.certificate_authority_file = directory + "/ca.crt";
  PODREG_ASSIGN_OR_RETURN(config.certificate_authority,
                          ReadFile(config.certificate_authority_file));
  PODREG_RETURN_IF_ERROR(Annotate(CheckAuthority(config), config.certificate_authority_file));
  return config;
}

// In a pod it is that pod's namespace, even under a kubeconfig.
std::string FallbackNamespace(const std::string& directory) {
  if (Env("KUBERNETES_SERVICE_HOST").empty()) return "default";
  std::string name = Env("POD_NAMESPACE");
  if (name.empty()) name = ReadFile(directory + "/namespace").value_or("");
  absl::StripAsciiWhitespace(&name);
  return name.empty() ? "default" : name;
}

absl::StatusOr<Kubeconfig> ReadKubeconfig(const std::vector<std::string>& paths) {
  Kubeconfig kubeconfig;
  for (const std::string& path : paths) {
    PODREG_ASSIGN_OR_RETURN(const std::string bytes, ReadFile(path));
    PODREG_RETURN_IF_ERROR(kubeconfig.Merge(path, bytes));
  }
  return kubeconfig;
}

// It keeps to the files, the context and the server of the start: a login to another cluster, or
// as someone else, must not change what a running program sends.
void AllowNewLogin(std::vector<std::string> paths, const std::string& context,
                   ClientOptions options, Config& config) {
  std::error_code ignored;
  for (std::string& path : paths) path = std::filesystem::absolute(path, ignored);
  options.context = context;
  config.read_user_again = [paths, options, server = config.server]() -> std::optional<UserConfig> {
    const absl::StatusOr<Kubeconfig> kubeconfig = ReadKubeconfig(paths);
    absl::StatusOr<Config> now =
        kubeconfig.ok() ? kubeconfig->Resolve(options) : kubeconfig.status();
    if (!now.ok() || now->server != server) return std::nullopt;
    return std::move(now->user);
  };
}

absl::StatusOr<Config> LoadFirstSource(const ClientOptions& options) {
  const std::vector<std::string> paths = KubeconfigPaths(options);
  PODREG_ASSIGN_OR_RETURN(const Kubeconfig kubeconfig, ReadKubeconfig(paths));
  const std::string& context =
      options.context.empty() ? kubeconfig.current_context() : options.context;
  if (!context.empty()) {
    PODREG_ASSIGN_OR_RETURN(Config chosen, kubeconfig.Resolve(options));
    AllowNewLogin(paths, context, options, chosen);
    if (!chosen.server.empty()) return chosen;
    if (!InPod()) {
      return Invalid(
          "the kubeconfig's context names no cluster, and outside a pod there is no "
          "service account to use instead");
    }
    PODREG_ASSIGN_OR_RETURN(Config account, InClusterConfig(options.service_account_dir));
    account.default_namespace = chosen.default_namespace;
    return account;
  }
  if (!options.server.empty()) {
    Config anonymous;
    anonymous.server = options.server;
    return anonymous;
  }
  if (!options.kubeconfig.empty() && (kubeconfig.has_clusters() || !InPod())) {
    return Invalid(Printable(options.kubeconfig),
                   " has no current-context; set one, or choose one with --context");
  }
  return InClusterConfig(options.service_account_dir);
}

}  // namespace

absl::Status CheckAuthority(const Config& config) {
  if (config.certificate_authority.find("-----BEGIN") != std::string::npos) return absl::OkStatus();
  return Invalid("the certificate authority holds no PEM certificate");
}

absl::StatusOr<Config> LoadConfig(const ClientOptions& options) {
  PODREG_ASSIGN_OR_RETURN(Config config, LoadFirstSource(options));
  if (config.default_namespace.empty()) {
    config.default_namespace = FallbackNamespace(options.service_account_dir);
  }
  return config;
}

}  // namespace podreg::internal

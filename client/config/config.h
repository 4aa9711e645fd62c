// Where the cluster is and who we are there, from a kubeconfig or a service account.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "podreg/client/client.h"

namespace podreg::internal {

struct ExecConfig {
  std::string api_version;
  std::string command;
  std::vector<std::string> args;
  std::vector<std::pair<std::string, std::string>> env;
  std::string install_hint;
  // The value of KUBERNETES_EXEC_INFO.
  std::string info;
  // Whether it gets this process's standard input, which is a terminal.
  bool interactive = false;
};

// A secret given in place, or as a file that may be rotated. A readable file wins.
struct SecretSource {
  std::string value;
  std::string path;

  bool empty() const { return value.empty() && path.empty(); }
};

struct UserConfig {
  SecretSource token;
  SecretSource certificate;
  SecretSource key;
  std::optional<ExecConfig> exec;
};

struct Config {
  std::string server;
  // PEM. If empty, the system's authorities are trusted.
  std::string certificate_authority;
  // Where that was read, if it came from a file.
  std::string certificate_authority_file;
  bool skip_tls_verify = false;
  std::string tls_server_name;
  std::string proxy_url;
  std::string default_namespace;
  UserConfig user;
  // Set for a kubeconfig's context. It reads that context's user as the files have it now, and
  // gives none if they cannot be read, or if the context now leads to another server.
  std::function<std::optional<UserConfig>()> read_user_again;
};

// For an authority that was configured: an empty one must not mean the system's.
absl::Status CheckAuthority(const Config& config);

// Chooses between the sources as kubectl does.
absl::StatusOr<Config> LoadConfig(const ClientOptions& options);

}  // namespace podreg::internal

// Credential plugins, as EKS, GKE and AKS use them.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "client/config/config.h"

namespace podreg::internal {

struct Identity {
  std::string token{};
  std::string certificate{};
  std::string key{};

  bool operator==(const Identity&) const = default;
};

struct ExecReply {
  Identity identity{};
  // If unset, it holds until the server refuses it.
  std::optional<Duration> lifetime{};
};

// Errors never quote the reply, which holds secrets.
absl::StatusOr<ExecReply> ParseExecReply(std::string_view reply, std::string_view api_version);

// The plugin shares this process's stderr, and gets no input unless it is interactive. If the call
// ends first, the plugin is killed.
absl::StatusOr<ExecReply> RunExecPlugin(const ExecConfig& plugin, const CallOptions& call);

}  // namespace podreg::internal

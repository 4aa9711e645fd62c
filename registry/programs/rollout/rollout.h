// podreg rollout: raises a version's share step by step, and promotes or aborts it.
#pragma once

#include <cstdint>
#include <functional>
#include <stop_token>
#include <string>
#include <vector>

#include "podreg/registry/registry.h"

namespace podreg::rollout {

struct RolloutOptions {
  // In percent, rising.
  std::vector<double> steps{};
  Duration hold = std::chrono::minutes(1);
  uint64_t min_calls = 100;
  // For each step, and for each wait before one.
  Duration timeout = std::chrono::minutes(10);
  // A shell command, or empty.
  std::string check{};
  // Whether a version that is aborted may start over.
  bool again = false;
  bool json = false;
  // Called after it has aborted the version.
  std::function<void(const PolicyOutcome&)> on_abort{};
};

// OK once the version is promoted. InvalidArgument if it was refused, with nothing written.
// `registry` reads the service's one namespace through the podregd that `options` name.
absl::Status RollOut(Registry& registry, const RegistryOptions& options, const std::string& service,
                     const std::string& version, const RolloutOptions& rollout,
                     const std::stop_token& stop);

}  // namespace podreg::rollout

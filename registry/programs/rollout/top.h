// podreg top: where a service's calls should go, and where they do.
#pragma once

#include <stop_token>
#include <string>

#include "podreg/registry/registry.h"

namespace podreg::rollout {

struct TopOptions {
  Duration window = std::chrono::seconds(10);
  // Whether to go on, with the last window after each reading, until a stop is requested.
  bool watch = false;
  bool json = false;
};

// `options` name the podregd that `registry` reads through.
absl::Status Top(Registry& registry, const RegistryOptions& options, const std::string& service,
                 const TopOptions& top, const std::stop_token& stop);

}  // namespace podreg::rollout

// Which pod this process is in.
#pragma once

#include <chrono>
#include <string>

#include "podreg/registry/options.h"

namespace podreg::internal {

struct OwnPod {
  std::string name{};
  // Where the name came from, for messages.
  std::string source{};
  std::string namespace_name{};
  // Empty if it is not known.
  std::string uid{};
};

// The option, else POD_NAME, else the pod that the mounted token is bound to, else HOSTNAME.
// `options.client` must be set.
OwnPod FindOwnPod(const RegistryOptions& options);

// When this process's container was made, on the clock that also dates the pod's status. Outside a
// container it is some time long past.
std::chrono::system_clock::time_point ContainerCreation();

}  // namespace podreg::internal

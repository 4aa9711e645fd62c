// brpc channels on a registry.
#pragma once

#include <memory>
#include <string>

#include "absl/status/status.h"
#include "podreg/registry/registry.h"

namespace podreg {

// Makes channel.Init("podreg://NAME", "rr", ...) and "podreg://NAME@VERSION" resolve through
// `registry`, which it keeps for the rest of the process's life. A service is followed until its
// last channel is destroyed. AlreadyExists if `scheme` is taken. Thread-safe.
absl::Status EnableBrpcNaming(std::shared_ptr<Registry> registry,
                              const std::string& scheme = "podreg");

}  // namespace podreg

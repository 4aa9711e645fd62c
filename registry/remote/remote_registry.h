// The registry that reads through podregd.
#pragma once

#include <memory>

#include "registry/read/indexed_registry.h"

namespace podreg::internal {

// Reads from `options.daemon`. Writes go to the registry that `open_writer` gives, which is called
// at the first write, and at later ones until it succeeds. It sends no request.
absl::StatusOr<std::shared_ptr<IndexedRegistry>> MakeRemoteRegistry(RegistryOptions options,
                                                                    BackendFactory open_writer);

}  // namespace podreg::internal

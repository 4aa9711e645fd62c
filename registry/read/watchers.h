// The watchers of the built-in backends.
#pragma once

#include <memory>

#include "podreg/registry/watcher.h"
#include "registry/state/index.h"

namespace podreg::internal {

// It holds `index` until it is stopped.
Watcher WatchIndex(const std::shared_ptr<Index>& index, const WatchOptions& options,
                   const Filter& filter);

}  // namespace podreg::internal

// --coalesce and --exec: a whole view after each burst of changes, printed or given to a command.
#pragma once

#include <functional>
#include <stop_token>
#include <string>

#include "podreg/registry/registry.h"

namespace podreg::program {

struct WholeViews {
  // Its stop ends the watch, and the command.
  WatchOptions watch;
  Duration window;
  // A shell command, which gets each view on its stdin. If it is empty, they are printed.
  std::string exec;
  // A view that equals the last is passed over.
  std::function<absl::StatusOr<std::string>()> render;
};

// Returns only with an error, which is Cancelled after a stop.
absl::Status ShowEach(Registry& registry, const WholeViews& views);

}  // namespace podreg::program

#include "podreg/watcher/health.h"

#include <ostream>

namespace podreg {

std::string_view ToString(HealthReport::State state) {
  if (state == HealthReport::State::kSynced) return "synced";
  return state == HealthReport::State::kStale ? "stale" : "starting";
}

std::ostream& operator<<(std::ostream& out, const HealthReport& health) {
  out << ToString(health.state);
  if (!health.synced() && !health.last_error.ok()) out << ": " << health.last_error.message();
  return out;
}

}  // namespace podreg

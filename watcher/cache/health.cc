#include "podreg/watcher/health.h"

#include <algorithm>
#include <ostream>

#include "client/base/status.h"
#include "watcher/cache/health_parts.h"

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

namespace internal {

HealthReport StoppedHealth() {
  return {.state = HealthReport::State::kStale, .last_error = absl::CancelledError("stopped")};
}

HealthReport Unshared(const HealthReport& health) {
  return {.state = health.state, .since = health.since, .last_error = Unshared(health.last_error)};
}

void MergeHealth(const HealthReport& part, HealthReport& whole) {
  if (part.state > whole.state) {
    whole = part;
  } else if (part.state == whole.state) {
    // Synced since the last part was; unwell since the first part was.
    whole.since =
        part.synced() ? std::max(part.since, whole.since) : std::min(part.since, whole.since);
    if (whole.last_error.ok()) whole.last_error = part.last_error;
  }
}

}  // namespace internal
}  // namespace podreg

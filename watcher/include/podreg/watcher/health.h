// How far a cached view can be trusted. A plain value.
#pragma once

#include <chrono>
#include <iosfwd>
#include <string_view>

#include "absl/status/status.h"

namespace podreg {

struct HealthReport {
  enum class State {
    kSynced,
    // The view is the last one seen, and changes are not arriving. For a registry, also: one of
    // its announcements is pending or has failed.
    kStale,
    // There is no view yet.
    kStarting,
  };

  State state = State::kSynced;
  // When it entered this state.
  std::chrono::system_clock::time_point since{};
  // It stays after a recovery. OK if nothing has ever failed.
  absl::Status last_error{};

  bool synced() const { return state == State::kSynced; }
};

// "synced", "stale" or "starting".
std::string_view ToString(HealthReport::State state);

// The state and, unless it is synced, the last error.
std::ostream& operator<<(std::ostream& out, const HealthReport& health);

}  // namespace podreg

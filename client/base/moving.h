// The pace at which clients move from one replica of a server to another.
#pragma once

#include <cstdint>
#include <thread>

#include "absl/functional/function_ref.h"
#include "absl/random/random.h"
#include "podreg/client/clock.h"

namespace podreg::internal {

// A load balancer may lead a client back to the same replica a few times. After so many moves in a
// row, all replicas are probably alike, and moving only adds to their load.
inline constexpr uint32_t kQuickMoves = 6;

// How long to stay with a replica that is stale, or behind its client. `moves` is how many such the
// client has left in a row.
inline Duration PatienceWithReplica(uint64_t moves) {
  const Duration::rep least = moves < kQuickMoves ? 1500 : 10'000;
  return Duration(absl::Uniform(absl::BitGen(), least, least * 3 / 2));
}

// Calls `let_go` with each number below `count`, evenly within `time`. It pauses before the first,
// for a client that has only just come to get its answers, and after the last, for that to land.
inline void LetGoGradually(size_t count, Duration time, absl::FunctionRef<void(size_t)> let_go) {
  if (count == 0) return;
  const Deadline start = After(time / 10);
  for (size_t turn = 0; turn < count; ++turn) {
    const double part = .8 * static_cast<double>(turn) / static_cast<double>(count);
    std::this_thread::sleep_until(After(std::chrono::floor<Duration>(time * part), start));
    let_go(turn);
  }
  std::this_thread::sleep_for(time / 10);
}

}  // namespace podreg::internal

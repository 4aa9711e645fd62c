// What the list-then-watch loop does after a watch. A pure decision.
#pragma once

#include "absl/status/status.h"
#include "podreg/client/clock.h"

namespace podreg::internal {

enum class Step {
  kList,
  kWatch,
  // Asks whether the server's history is still the one that we know, before watching on.
  kVerify,
  // Asks only whether the server still has its etcd, without which it serves watches all the same.
  kProbe,
};

struct WatchOutcome {
  absl::Status status{};
  // Whether the server accepted the request.
  bool opened = false;
  // Whether an event or a bookmark moved the version.
  bool advanced = false;
  Duration lasted{};
  bool relist_requested = false;
  // It was ended because someone has seen a version that it has not.
  bool doubted = false;
};

// What the watches since the last list have shown.
struct WatchHistory {
  bool any_worked = false;
  // Those in a row that broke at the present version.
  int stalls = 0;

  bool operator==(const WatchHistory&) const = default;
};

struct NextStep {
  Step step = Step::kList;
  // Whether to report a failure, and to back off before the step.
  bool failed = false;
  // Whether an outage that came before this watch is over.
  bool worked = false;
  bool resets_backoff = false;
  WatchHistory history{};
};

// Never another watch: only a read shows that the server still learns of changes.
NextStep AfterWatch(const WatchOutcome& outcome, WatchHistory history);

}  // namespace podreg::internal

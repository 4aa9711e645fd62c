#include "watcher/cache/next_step.h"

#include "client/base/status.h"

namespace podreg::internal {
namespace {

// A watch that ends sooner than this with no progress has failed, however cleanly it ended.
constexpr Duration kShortWatch = std::chrono::seconds(1);
constexpr Duration kSteadyWatch = std::chrono::seconds(5);
// An event that breaks every stream would come again, so a list must get past it.
constexpr int kMaxStalls = 2;

}  // namespace

NextStep AfterWatch(const WatchOutcome& outcome, WatchHistory history) {
  const absl::Status& status = outcome.status;
  const bool worked = outcome.advanced || (outcome.opened && outcome.lasted >= kShortWatch);
  const bool ended_well = worked && status.ok();
  history.any_worked = history.any_worked || worked;
  if (outcome.advanced || ended_well) history.stalls = 0;
  const auto next = [&](Step step, bool failed) {
    return NextStep{.step = step,
                    .failed = failed,
                    .worked = worked,
                    .resets_backoff = worked && outcome.lasted >= kSteadyWatch,
                    .history = history};
  };

  // A list that hangs would take longer than a probe to say so.
  if (outcome.relist_requested) return next(Step::kProbe, false);
  if (outcome.doubted) return next(Step::kVerify, false);
  // An expired version is routine, unless it is the one that a list has just given.
  if (absl::IsOutOfRange(status)) return next(Step::kList, !history.any_worked);
  // A server whose cache moves sends a bookmark, so total silence is rare and worth a look.
  if (ended_well) return next(outcome.advanced ? Step::kProbe : Step::kVerify, false);
  if (RetryAfter(status)) return next(Step::kVerify, true);
  // A server that could not be reached may come back with another history under the same version
  // numbers. And an event that cannot be read would come again.
  const bool unreadable = absl::IsDataLoss(status) || absl::IsResourceExhausted(status);
  if (!outcome.opened || unreadable) return next(Step::kList, true);
  ++history.stalls;
  return next(history.stalls < kMaxStalls ? Step::kVerify : Step::kList, true);
}

}  // namespace podreg::internal

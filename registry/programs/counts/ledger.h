// One replica's counts of calls.
#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "client/base/worker.h"
#include "registry/programs/common/call_sheet.h"
#include "registry/state/index.h"

namespace podreg::daemon {

struct LedgerLimits {
  size_t series = 20'000;
  // A *stray* is of a version that no pod has. A report may outlast the pods, so some are counted,
  // but too few for invented ones to crowd out the others.
  size_t strays = 1000;
  size_t strays_per_service = 8;
  // A series ends once it has had no call for so many slots, and has no pod.
  size_t idle_slots = 60;
};

// Thread-safe. It counts only the calls to services that `index` has, or had lately.
class Ledger final : public CallSink {
 public:
  explicit Ledger(std::shared_ptr<const internal::Index> index, std::string pod = "",
                  LedgerLimits limits = {})
      : index_(std::move(index)), pod_(std::move(pod)), limits_(limits) {}

  // From now on it ends each slot in time.
  absl::Status Start();
  void EndSlot();

  // Add to it at once: a counter that is kept does not keep its series from ending.
  std::shared_ptr<CallCounter> CounterFor(const CallSeries& series) override;

  // With this replica alone, and each version as its pods spell it.
  program::CallSheet Sheet(absl::FunctionRef<bool(const CallSeries&)> wanted) const;

  // The counts that it has had no series for.
  uint64_t refusals() const { return refusals_; }

 private:
  struct Account {
    internal::Outcomes total() const { return {counter->ok, counter->failed}; }

    // Unset for a stray.
    std::optional<std::string> version;
    std::shared_ptr<CallCounter> counter = std::make_shared<CallCounter>();
    // The totals at the start of each recent slot, the newest first.
    std::vector<internal::Outcomes> marks{{}};
    size_t idle_slots = 0;
  };

  internal::StatePtr StateOf(const CallSeries& series) const;
  bool HasRoomForStray(const CallSeries& series, bool has_state) const
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  const std::shared_ptr<const internal::Index> index_;
  const std::string pod_;
  const LedgerLimits limits_;
  const std::string instance_ = internal::RandomId();
  const Deadline started_ = RealClock()->Now();
  std::atomic<uint64_t> refusals_ = 0;
  // Taken before the index's.
  mutable internal::Mutex mutex_;
  std::map<CallSeries, Account> accounts_ ABSL_GUARDED_BY(mutex_);
  size_t strays_ ABSL_GUARDED_BY(mutex_) = 0;
  internal::Worker ticker_;
};

}  // namespace podreg::daemon

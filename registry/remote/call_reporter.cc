#include "registry/remote/call_reporter.h"

#include "client/base/status.h"
#include "podreg/client/log.h"

namespace podreg::internal {
namespace {

constexpr Duration kReportTimeout = std::chrono::seconds(5);
constexpr Duration kLastReportTimeout = std::chrono::seconds(1);
constexpr Duration kPauseAfterRefusal = std::chrono::seconds(30);
// Versions come and go during a long outage.
constexpr size_t kMaxPendingSeries = 10'000;

}  // namespace

std::shared_ptr<CallCounter> CallReporter::CounterFor(const CallSeries& series) {
  const MutexLock lock(mutex_);
  if (!has_started_) has_started_ = worker_.Start(std::bind_front(&CallReporter::Run, this)).ok();
  if (!has_started_) return nullptr;
  return counters_.emplace_back(series, std::make_shared<CallCounter>()).second;
}

void CallReporter::Run(const std::stop_token& stop) {
  for (Duration pause = kShortestReportInterval;
       Sleep(*RealClock(), kShortestReportInterval, stop);) {
    Collect();
    pause -= kShortestReportInterval;
    if (pause <= Duration::zero()) pause = Send({.deadline = After(kReportTimeout), .stop = stop});
  }
  Collect();
  Send({.deadline = After(kLastReportTimeout)});
}

void CallReporter::Collect() {
  const MutexLock lock(mutex_);
  std::erase_if(counters_, [this](const auto& one) {
    const auto& [series, counter] = one;
    // Before the counts, so that nothing is added after they are read.
    const bool is_unused = counter.use_count() == 1;
    const Outcomes more{counter->ok.exchange(0), counter->failed.exchange(0)};
    if (more.calls() > 0 && (pending_.size() < kMaxPendingSeries || pending_.contains(series)))
      pending_[series] += more;
    return is_unused;
  });
}

Duration CallReporter::Send(const CallOptions& call) {
  Duration pause{};
  while (!report_.calls.empty() || !pending_.empty()) {
    if (report_.calls.empty()) {
      report_.calls = TakeForReport(pending_);
      ++report_.serial;
    }
    const absl::StatusOr<Duration> interval = daemon_.Report(report_, call);
    // The stream's own failures tell of a podregd that is away.
    if (!interval.ok() && !absl::IsFailedPrecondition(interval.status())) break;
    report_.calls.clear();
    pause = interval.value_or(kPauseAfterRefusal);
    if (!std::exchange(has_warned_, !interval.ok()) && !interval.ok())
      Log(LogLevel::kWarning,
          Cat("podregd counts none of our calls: ", interval.status().message()));
  }
  return pause;
}

}  // namespace podreg::internal

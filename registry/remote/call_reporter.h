// Passes a process's counts of calls on to podregd.
#pragma once

#include <memory>
#include <vector>

#include "client/base/mutex.h"
#include "client/base/worker.h"
#include "registry/remote/call_report.h"
#include "registry/remote/daemon_client.h"

namespace podreg::internal {

// Its thread starts with the first counter. Counts wait while podregd is away, and its end gives
// the last of them a second to get through.
class CallReporter final : public CallSink {
 public:
  explicit CallReporter(DaemonClient daemon) : daemon_(std::move(daemon)) {}

  // Each counter is its caller's own, so that threads need not share one.
  std::shared_ptr<CallCounter> CounterFor(const CallSeries& series) override;

 private:
  void Run(const std::stop_token& stop);
  void Collect();
  // Sends all that waits. Returns how long to wait before the next.
  Duration Send(const CallOptions& call);

  const DaemonClient daemon_;
  Mutex mutex_;
  std::vector<std::pair<CallSeries, std::shared_ptr<CallCounter>>> counters_
      ABSL_GUARDED_BY(mutex_);
  bool has_started_ ABSL_GUARDED_BY(mutex_) = false;

  // These belong to the worker. The report has calls until podregd has taken it.
  CallCounts pending_;
  CallReport report_{.reporter = RandomId()};
  bool has_warned_ = false;
  Worker worker_;
};

}  // namespace podreg::internal

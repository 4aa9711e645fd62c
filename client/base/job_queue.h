// Jobs that threads of their own take in order. Those that wait when it is destroyed never run.
#pragma once

#include <deque>
#include <functional>

#include "client/base/mutex.h"
#include "client/base/status.h"
#include "client/base/worker.h"

namespace podreg::internal {

class JobQueue {
 public:
  absl::Status Start(size_t threads) {
    while (workers_.size() < threads) {
      PODREG_RETURN_IF_ERROR(workers_.emplace_back().Start(std::bind_front(&JobQueue::Work, this)));
    }
    return absl::OkStatus();
  }

  // The job runs, and is destroyed, with no lock held.
  void Add(std::function<void()> job) {
    MutexLock lock(mutex_);
    jobs_.push_back(std::move(job));
    lock.Unlock();
    has_jobs_.NotifyOne();
  }

  bool empty() const {
    const MutexLock lock(mutex_);
    return jobs_.empty();
  }

 private:
  void Work(const std::stop_token& stop) {
    const auto wake = WakeOnStop(stop, mutex_, has_jobs_);
    while (true) {
      MutexLock lock(mutex_);
      while (jobs_.empty() && !stop.stop_requested()) has_jobs_.Wait(lock);
      if (stop.stop_requested()) return;
      const std::function<void()> job = std::exchange(jobs_.front(), nullptr);
      jobs_.pop_front();
      lock.Unlock();
      job();
    }
  }

  mutable Mutex mutex_;
  Condition has_jobs_;
  std::deque<std::function<void()>> jobs_ ABSL_GUARDED_BY(mutex_);
  std::deque<Worker> workers_;
};

}  // namespace podreg::internal

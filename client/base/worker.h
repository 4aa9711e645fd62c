// A thread that can be stopped from anywhere, itself included, and a pause that a stop ends.
#pragma once

#include <functional>
#include <memory>
#include <stop_token>
#include <thread>

#include "absl/status/status.h"
#include "podreg/client/clock.h"

namespace podreg::internal {

// Returns false if a stop was requested.
bool Sleep(const Clock& clock, Duration duration, const std::stop_token& stop);

class Worker {
 public:
  Worker();
  Worker(const Worker&) = delete;
  Worker& operator=(const Worker&) = delete;
  ~Worker();

  // Call it once. `body` is destroyed on the new thread, before Stop returns. An exception
  // from it is logged, and ends the thread.
  absl::Status Start(std::function<void(const std::stop_token&)> body);

  void Cancel() const;

  // Cancels and waits, unless that could never end: when the caller is this worker, or a worker
  // that this one is waiting for. A body that can get there must own all that it uses.
  void Stop() const;

  struct State;

 private:
  const std::shared_ptr<State> state_;
  std::thread thread_;
};

}  // namespace podreg::internal

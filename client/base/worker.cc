#include "client/base/worker.h"

#include <system_error>

#include "client/base/guarded.h"
#include "client/base/mutex.h"
#include "client/base/strings.h"

namespace podreg::internal {
namespace {

// One for all workers, so that a cycle of waits can be seen whole.
Mutex& WaitGraphMutex() {
  static auto* const mutex = new Mutex;
  return *mutex;
}

}  // namespace

struct Worker::State {
  void SetRunning(bool value) {
    const MutexLock lock(WaitGraphMutex());
    running = value;
    finished.NotifyAll();
  }

  std::stop_source stop;
  bool running ABSL_GUARDED_BY(WaitGraphMutex()) = false;
  const State* waiting_for ABSL_GUARDED_BY(WaitGraphMutex()) = nullptr;
  Condition finished;
};

namespace {
thread_local Worker::State* current_worker = nullptr;
}  // namespace

bool Sleep(const Clock& clock, Duration duration, const std::stop_token& stop) {
  Mutex mutex;
  Condition stopped;
  const auto wake = WakeOnStop(stop, mutex, stopped);
  const Deadline until = After(duration, clock.Now());
  MutexLock lock(mutex);
  while (!stop.stop_requested() && stopped.Wait(lock, until, clock)) {
  }
  return !stop.stop_requested();
}

Worker::Worker() : state_(std::make_shared<State>()) {}

Worker::~Worker() {
  Stop();
  if (!thread_.joinable()) return;
  MutexLock lock(WaitGraphMutex());
  const bool running = state_->running;
  lock.Unlock();
  running ? thread_.detach() : thread_.join();
}

absl::Status Worker::Start(std::function<void(const std::stop_token&)> body) {
  state_->SetRunning(true);
  try {
    thread_ = std::thread([state = state_, body = std::move(body)]() mutable {
      current_worker = state.get();
      Guarded("a thread of podreg", [&] { body(state->stop.get_token()); });
      body = nullptr;
      current_worker = nullptr;
      state->SetRunning(false);
    });
  } catch (const std::system_error& error) {
    state_->SetRunning(false);
    return absl::ResourceExhaustedError(Cat("cannot start a thread: ", error.what()));
  }
  return absl::OkStatus();
}

void Worker::Cancel() const { state_->stop.request_stop(); }

void Worker::Stop() const {
  // The body may destroy this worker while another thread waits here.
  const std::shared_ptr<State> state = state_;
  state->stop.request_stop();
  MutexLock lock(WaitGraphMutex());
  for (const State* next = state.get(); next != nullptr; next = next->waiting_for) {
    if (next == current_worker) return;
  }
  if (current_worker != nullptr) current_worker->waiting_for = state.get();
  while (state->running) state->finished.Wait(lock);
  if (current_worker != nullptr) current_worker->waiting_for = nullptr;
}

}  // namespace podreg::internal

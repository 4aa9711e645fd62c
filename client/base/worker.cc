#include "client/base/worker.h"

#include <condition_variable>
#include <mutex>
#include <system_error>

#include "client/base/strings.h"

namespace podreg::internal {

struct Worker::State {
  std::stop_source stop;
  // Guarded by WaitGraphMutex().
  bool running = false;
  const State* waiting_for = nullptr;
  std::condition_variable finished;
};

namespace {

thread_local Worker::State* current_worker = nullptr;

std::mutex& WaitGraphMutex() {
  static auto* const mutex = new std::mutex;
  return *mutex;
}

void SetRunning(Worker::State& state, bool running) {
  const std::lock_guard lock(WaitGraphMutex());
  state.running = running;
  state.finished.notify_all();
}

}  // namespace

Worker::Worker() : state_(std::make_shared<State>()) {}

Worker::~Worker() {
  Stop();
  if (!thread_.joinable()) return;
  std::unique_lock lock(WaitGraphMutex());
  const bool running = state_->running;
  lock.unlock();
  running ? thread_.detach() : thread_.join();
}

absl::Status Worker::Start(std::function<void(const std::stop_token&)> body) {
  SetRunning(*state_, true);
  try {
    thread_ = std::thread([state = state_, body = std::move(body)]() mutable {
      current_worker = state.get();
      body(state->stop.get_token());
      body = nullptr;
      current_worker = nullptr;
      SetRunning(*state, false);
    });
  } catch (const std::system_error& error) {
    SetRunning(*state_, false);
    return absl::ResourceExhaustedError(Cat("cannot start a thread: ", error.what()));
  }
  return absl::OkStatus();
}

void Worker::Cancel() const { state_->stop.request_stop(); }

void Worker::Stop() const {
  // The body may destroy this worker while another thread waits here.
  const std::shared_ptr<State> state = state_;
  state->stop.request_stop();
  std::unique_lock lock(WaitGraphMutex());
  for (const State* next = state.get(); next != nullptr; next = next->waiting_for) {
    if (next == current_worker) return;
  }
  if (current_worker != nullptr) current_worker->waiting_for = state.get();
  state->finished.wait(lock, [&] { return !state->running; });
  if (current_worker != nullptr) current_worker->waiting_for = nullptr;
}

}  // namespace podreg::internal

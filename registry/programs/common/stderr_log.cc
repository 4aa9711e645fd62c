#include "registry/programs/common/stderr_log.h"

#include <unistd.h>

#include <csignal>
#include <deque>
#include <thread>

#include "client/base/file.h"
#include "client/base/mutex.h"
#include "client/base/strings.h"
#include "podreg/client/log.h"

namespace podreg::program {

using internal::Cat;
using internal::MutexLock;

class StderrLog::Queue {
 public:
  explicit Queue(std::string name) : name_(std::move(name)) {}

  void Add(std::string_view message) {
    std::string line = Cat(name_, ": ", internal::Printable(message), "\n");
    const MutexLock lock(mutex_);
    if (bytes_ >= internal::kMiB) {
      ++lines_.back().dropped_after;
      return;
    }
    bytes_ += line.size();
    lines_.push_back({.text = std::move(line)});
    changed_.NotifyAll();
  }

  [[noreturn]] void WriteForever() {
    MutexLock lock(mutex_);
    while (true) {
      while (lines_.empty()) changed_.Wait(lock);
      Line line = std::move(lines_.front());
      lines_.pop_front();
      bytes_ -= line.text.size();
      writing_ = true;
      lock.Unlock();
      if (line.dropped_after > 0) {
        line.text += Cat(name_, ": dropped ", line.dropped_after,
                         " messages, because stderr was not read fast enough\n");
      }
      // Not through stdio: the exit would wait for the stream's lock.
      [[maybe_unused]] const ssize_t ignored =
          write(STDERR_FILENO, line.text.data(), line.text.size());
      lock.Lock();
      writing_ = false;
      last_write_ = std::chrono::steady_clock::now();
      changed_.NotifyAll();
    }
  }

  void Flush() {
    constexpr Duration kPatience = std::chrono::seconds(1);
    MutexLock lock(mutex_);
    last_write_ = std::chrono::steady_clock::now();
    while ((writing_ || !lines_.empty()) && changed_.Wait(lock, After(kPatience, last_write_))) {
    }
  }

 private:
  struct Line {
    std::string text;
    size_t dropped_after = 0;
  };

  const std::string name_;
  internal::Mutex mutex_;
  internal::Condition changed_;
  std::deque<Line> lines_ ABSL_GUARDED_BY(mutex_);
  size_t bytes_ ABSL_GUARDED_BY(mutex_) = 0;
  bool writing_ ABSL_GUARDED_BY(mutex_) = false;
  Deadline last_write_ ABSL_GUARDED_BY(mutex_);
};

StderrLog::StderrLog(std::string name) : queue_(std::make_shared<Queue>(std::move(name))) {
  // The thread inherits the mask, so it takes no signal that the program means to wait for.
  sigset_t all;
  sigset_t before;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &before);
  std::thread([queue = queue_] { queue->WriteForever(); }).detach();
  pthread_sigmask(SIG_SETMASK, &before, nullptr);
  SetLogSink([queue = queue_](LogLevel /*level*/, std::string_view text) { queue->Add(text); });
}

StderrLog::~StderrLog() {
  SetLogSink({});
  queue_->Flush();
}

}  // namespace podreg::program

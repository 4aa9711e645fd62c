// Ways to see what the library did, and to control its time.
#pragma once

#include <algorithm>
#include <array>
#include <atomic>
#include <map>
#include <mutex>
#include <string>
#include <vector>

#include "podreg/registry/registry.h"
#include "test/support/sandbox.h"

namespace podreg::test {

using Lines = std::vector<std::string>;

// Collects values from any thread.
template <typename T>
class Recorder {
 public:
  void Add(T value) {
    const std::lock_guard lock(mutex_);
    values_.push_back(std::move(value));
  }

  std::vector<T> all() const {
    const std::lock_guard lock(mutex_);
    return values_;
  }

  // Waits for the next value that this has not returned yet.
  T Next() {
    Await("a recorded value", [&] { return all().size() > taken_; });
    return all()[taken_++];
  }

  bool EndsWith(const T& value) const {
    const std::lock_guard lock(mutex_);
    return !values_.empty() && values_.back() == value;
  }

 private:
  mutable std::mutex mutex_;
  std::vector<T> values_;
  size_t taken_ = 0;
};

class LogCapture : public Recorder<std::string> {
 public:
  LogCapture() {
    SetLogSink([this](LogLevel /*level*/, std::string_view message) { Add(std::string(message)); });
  }
  LogCapture(const LogCapture&) = delete;
  LogCapture& operator=(const LogCapture&) = delete;
  ~LogCapture() { SetLogSink({}); }

  long Count(std::string_view part) const {
    return std::ranges::count_if(all(),
                                 [&](const std::string& line) { return Contains(line, part); });
  }
};

// Moves only when it is told to.
class ManualClock final : public Clock {
 public:
  Deadline Now() const override { return Deadline(std::chrono::hours(1) + Duration(elapsed_)); }

  void WaitUntil(std::condition_variable& signal, std::unique_lock<std::mutex>& lock,
                 Deadline until) const override {
    if (until != kNoDeadline) awaited_ = until;
    signal.wait_for(lock, Duration(1));  // NOLINT(bugprone-spuriously-wake-up-functions)
  }

  void Advance(Duration duration) { elapsed_ += duration.count(); }

  bool HasSleeper() const { return awaited_.load() > Now(); }

  // Waits until a thread sleeps on this clock, and returns how long it has yet to sleep.
  Duration AwaitSleeper() const {
    Await("a sleeper", [&] { return HasSleeper(); });
    return std::chrono::duration_cast<Duration>(awaited_.load() - Now());
  }

 private:
  std::atomic<Duration::rep> elapsed_ = 0;
  mutable std::atomic<Deadline> awaited_{Deadline()};
};

// "create orders@1 n-1=127.0.0.1:80 n-2=..."
std::string Describe(const Result& result);

// Waits for the next result and describes it; or gives the error.
std::string NextLine(const Watcher& watcher);

// "orders@1 n-1=127.0.0.1:80" for each node, sorted.
Lines NodeLines(const std::vector<Service>& services);

// The same for GetService: none for NotFound, and the message for any other error.
Lines Resolve(Registry& registry, const std::string& name);

// What a consumer knows from the results alone. It throws on a result that breaks the rules.
class Fold {
 public:
  void Apply(const Result& result);
  // Applies the results that are waiting, up to `limit`, and returns how many there were.
  size_t Drain(const Watcher& watcher, size_t limit = SIZE_MAX);

  // One service for each node, with the metadata of that node's entry.
  std::vector<Service> nodes() const;
  Lines lines() const { return NodeLines(nodes()); }

 private:
  // By name, version, id and namespace.
  std::map<std::array<std::string, 4>, Service> nodes_;
};

}  // namespace podreg::test

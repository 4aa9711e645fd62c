#include "registry/read/watchers.h"

#include <set>
#include <thread>

#include "client/base/fork.h"
#include "registry/read/change_feed.h"

namespace podreg::internal {
namespace {

// Wakes threads that look for results under another lock. Take count(), look, and only then wait:
// no Raise in between is lost. Thread-safe.
class Signal {
 public:
  uint64_t count() const {
    const MutexLock lock(mutex_);
    return count_;
  }

  void Raise() {
    MutexLock lock(mutex_);
    ++count_;
    lock.Unlock();
    raised_.NotifyAll();
  }

  // Returns whether it has been raised since it had the count `seen`.
  bool Wait(uint64_t seen, Deadline deadline) {
    const Deadline start = std::chrono::steady_clock::now();
    // In a burst, to be woken for each Raise costs both threads more than a short sleep does.
    if (in_burst_ && start + kBurstPause < deadline) std::this_thread::sleep_for(kBurstPause);
    MutexLock lock(mutex_);
    if (count_ != seen || deadline <= start) return count_ != seen;
    while (count_ == seen && raised_.Wait(lock, deadline)) {
    }
    in_burst_ = std::chrono::steady_clock::now() < start + kBurstPause;
    return count_ != seen;
  }

 private:
  static constexpr std::chrono::microseconds kBurstPause{250};

  mutable Mutex mutex_;
  Condition raised_;
  uint64_t count_ ABSL_GUARDED_BY(mutex_) = 0;
  std::atomic<bool> in_burst_ = false;
};

// Gives a result for each entry that changes.
class NodeResults {
 public:
  NodeResults(const std::shared_ptr<Index>& index, const WatchOptions& options,
              const Filter& filter, Signal& more)
      : feed_(index, {.target = {options.service, filter}}, [&more] { more.Raise(); }) {
    feed_.Follow({KeyFor(options.service)}, options.replay);
  }

  std::optional<Result> Take() {
    const EntryUpdate update = feed_.Next();
    return update.empty() ? std::nullopt : std::optional(ToResult(update));
  }

 private:
  ChangeFeed feed_;
};

// Gives a result for each name that has had a new state since its last.
class NameResults {
 public:
  NameResults(std::shared_ptr<Index> index, const WatchOptions& options, Signal& more)
      : index_(std::move(index)) {
    subscriber_.on_states = [this, &more, only = options.service](auto changes) {
      MutexLock lock(mutex_);
      for (const StateChange& change : changes) {
        if (only.empty() || change.after->name == only) names_.insert(change.after->name);
      }
      lock.Unlock();
      more.Raise();
    };
    index_->Subscribe(subscriber_, {KeyFor(options.service)}, options.replay);
  }
  NameResults(const NameResults&) = delete;
  NameResults& operator=(const NameResults&) = delete;
  ~NameResults() { index_->Subscribe(subscriber_, {}, false); }

  std::optional<Result> Take() {
    // In rounds, so that a busy name cannot keep another waiting.
    if (round_.empty()) {
      const MutexLock lock(mutex_);
      round_.swap(names_);
    }
    if (round_.empty()) return std::nullopt;
    return Result{.action = Action::kUpdate,
                  .service = {.name = std::move(round_.extract(round_.begin()).value())}};
  }

 private:
  const std::shared_ptr<Index> index_;
  Index::Subscriber subscriber_;
  Mutex mutex_;
  std::set<std::string> names_ ABSL_GUARDED_BY(mutex_);
  std::set<std::string> round_;
};

// Lets any number of threads wait for Results, and stop them.
template <typename Results>
class BlockingSource final : public Watcher::Source {
 public:
  template <typename... Arguments>
  explicit BlockingSource(const Arguments&... arguments)
      : results_(std::in_place, arguments..., more_) {}

  absl::StatusOr<Result> Next(Deadline deadline) override {
    while (true) {
      const uint64_t seen = more_.count();
      MutexLock lock(mutex_);
      if (!results_) return absl::CancelledError("the watcher was stopped");
      if (std::optional<Result> result = results_->Take()) return *std::move(result);
      lock.Unlock();
      if (!more_.Wait(seen, deadline)) return absl::DeadlineExceededError("no change");
    }
  }

  void Stop() override {
    if (origin_.forked()) return;
    const MutexLock lock(mutex_);
    results_.reset();
    more_.Raise();
  }

 private:
  const Origin origin_;
  Signal more_;
  Mutex mutex_;
  std::optional<Results> results_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace

Watcher WatchIndex(const std::shared_ptr<Index>& index, const WatchOptions& options,
                   const Filter& filter) {
  if (options.names_only) return Watcher(MakeForkSafe<BlockingSource<NameResults>>(index, options));
  return Watcher(MakeForkSafe<BlockingSource<NodeResults>>(index, options, filter));
}

}  // namespace podreg::internal

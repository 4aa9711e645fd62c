#include "registry/programs/daemon/watch_streams.h"

#include "client/base/status.h"
#include "podreg/registry/follow.h"
#include "registry/programs/common/filtered.h"
#include "registry/programs/common/json_output.h"
#include "registry/remote/protocol.h"

namespace podreg::daemon {

using internal::MutexLock;

// Server-sent events. JSON holds no line break, so no annotation can start an event of its own.
class WatchStreams::Stream {
 public:
  Stream(WatchStreams& owner, const std::string& service, std::function<void()> wake,
         Watcher watcher, Allowance replay, Allowance filter)
      : owner_(owner),
        watcher_(std::move(watcher)),
        replay_(std::move(replay)),
        filter_(std::move(filter)) {
    const MutexLock lock(owner_.mutex_);
    place_ = owner_.wakers_.emplace(service, std::move(wake));
  }
  Stream(const Stream&) = delete;
  Stream& operator=(const Stream&) = delete;
  ~Stream() {
    const MutexLock lock(owner_.mutex_);
    owner_.wakers_.erase(place_);
  }

  std::string Take() {
    constexpr size_t kChunkBytes = 16384;
    std::string chunk;
    while (chunk.size() < kChunkBytes) {
      const absl::StatusOr<Result> result = watcher_.Next(Deadline());
      if (!result.ok()) {
        if (std::exchange(replay_, nullptr)) chunk += internal::kReplayedEvent;
        break;
      }
      chunk += internal::Cat("data: ", program::ToJson(*result), "\n\n");
    }
    return chunk;
  }

 private:
  WatchStreams& owner_;
  Wakers::iterator place_;
  Watcher watcher_;
  // Set while a replay is under way.
  Allowance replay_;
  const Allowance filter_;
};

absl::StatusOr<std::function<std::string()>> WatchStreams::Open(const Target& target, bool replay,
                                                                std::function<void()> wake) {
  if (const MutexLock lock(start_mutex_); !changes_) {
    PODREG_ASSIGN_OR_RETURN(Subscription changes,
                            Follow(registry_, "", [this](const auto& changed) { Wake(changed); }));
    PODREG_RETURN_IF_ERROR(changes.WaitForSync());
    changes_ = std::move(changes);
  }
  // For each node: a queued change, and a copy of the node and its version.
  constexpr size_t kReplayBytes = 64;
  constexpr size_t kFilterBytes = 1024;
  size_t nodes = 0;
  for (const auto& [name, count] : registry_->Stats().nodes_per_service) {
    if (target.service.empty() || name == target.service) nodes += count;
  }
  Allowance for_replay;
  Allowance for_filter;
  if (!target.filter.metadata.empty()) {
    PODREG_ASSIGN_OR_RETURN(for_filter, Allow(nodes * (kFilterBytes + kReplayBytes)));
  }
  if (replay) {
    PODREG_ASSIGN_OR_RETURN(for_replay, Allow(for_filter ? 0 : nodes * kReplayBytes));
  }
  PODREG_ASSIGN_OR_RETURN(Watcher watcher, program::WatchMatching(*registry_, target, replay));
  return
      [stream = std::make_shared<Stream>(*this, target.service, std::move(wake), std::move(watcher),
                                         for_replay, for_filter)] { return stream->Take(); };
}

absl::StatusOr<WatchStreams::Allowance> WatchStreams::Allow(size_t bytes) {
  const MutexLock lock(mutex_);
  if (bytes > 0 && state_ > 0 && state_ + bytes > max_state_) {
    return absl::ResourceExhaustedError(
        "podregd holds all that it may for replays and for filters on metadata; try again, or "
        "name a service");
  }
  state_ += bytes;
  return Allowance(this, [this, bytes](void* /*streams*/) {
    const MutexLock relock(mutex_);
    state_ -= bytes;
  });
}

void WatchStreams::Wake(const std::set<std::string>& changed) {
  // It waits for an event that is being applied, which has then reached every stream's watcher.
  registry_->Health();
  const MutexLock lock(mutex_);
  const auto wake = [](auto range) {
    for (; range.first != range.second; ++range.first) range.first->second();
  };
  wake(wakers_.equal_range(""));
  for (const std::string& name : changed) wake(wakers_.equal_range(name));
}

}  // namespace podreg::daemon

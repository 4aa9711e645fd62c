// The writing half of a registry on pods: callers state wishes and wait, and one loop makes the
// own pod equal to them.
#pragma once

#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "client/base/mutex.h"
#include "client/base/worker.h"
#include "registry/sources/pod_access.h"
#include "registry/write/wishes.h"

namespace podreg::internal {

// Thread-safe. Its functions have the contracts of Registry's and Announcement's. It has a thread
// only while something is wished for.
class Writer {
 public:
  Writer(std::shared_ptr<PodAccess> pods, RegistryOptions options);
  Writer(const Writer&) = delete;
  Writer& operator=(const Writer&) = delete;
  ~Writer();

  absl::Status Register(std::span<const Service> services);
  absl::Status Deregister(const Service& service);

  // Only a writer may read or change what `announced` points to, once it has been given here.
  absl::Status Announce(const AnnouncedPtr& announced, const Service& service);
  // A call that is `at_end` is not one to try again after an error.
  absl::Status Withdraw(const AnnouncedPtr& announced, bool at_end);
  // Once it is no longer pending, or the deadline has passed.
  AnnouncementReport Report(const AnnouncedPtr& announced, Deadline deadline);

  HealthReport Health();

 private:
  // The callers' side, in writer.cc. Those that take the lock may release it for a while.
  absl::Status Await(const WishPtr& wish, Duration timeout, MutexLock& lock)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  bool AwaitWithdrawal(const Wish& wish, Deadline deadline, MutexLock& lock)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  absl::Status WakeLoop() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void EndLoopIfIdle(MutexLock& lock) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void EndLoop(MutexLock& lock) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  // The loop, in writer_loop.cc.
  void Run(const std::stop_token& stop);
  std::vector<WishPtr> WaitForWork(Deadline retry_at, const std::stop_source& attempt,
                                   const std::stop_token& stop);
  absl::Status WatchOwnPod(std::optional<Store::Attachment>& watch);
  absl::Status Attempt(std::vector<WishPtr> batch, const std::stop_token& stop);
  absl::Status Converge(std::vector<WishPtr>& batch, const CallOptions& call);
  PodPatch NextPatch(std::vector<WishPtr>& batch, const Object& pod);
  bool StatusIsBehind(const Object& pod) const;
  absl::StatusOr<ObjectPtr> Send(const Object& pod, const PodPatch& patch, const CallOptions& call);
  void Settle(const std::vector<WishPtr>& batch, const absl::Status& outcome);
  static absl::Status Unreported() {
    return absl::UnavailableError("the kubelet has yet to report this container");
  }
  const Clock& clock() const { return *options_.connection.clock; }

  const std::shared_ptr<PodAccess> pods_;
  const RegistryOptions options_;

  // Taken after a store's.
  Mutex mutex_;
  Condition changed_;
  Wishes wishes_ ABSL_GUARDED_BY(mutex_);
  // Whether a caller wants an attempt now.
  bool due_ ABSL_GUARDED_BY(mutex_) = false;
  // Whether a withdrawal has begun to wait. It has no time for delays that earlier failures grew.
  bool hurried_ ABSL_GUARDED_BY(mutex_) = false;
  // Cancels the attempt in flight, whose wishes then stay open.
  std::stop_source attempt_ ABSL_GUARDED_BY(mutex_);
  // The own pod as its watch last showed it, if that is yet to be looked at. Null if it is gone.
  std::optional<ObjectPtr> seen_ ABSL_GUARDED_BY(mutex_);
  bool waits_for_status_ ABSL_GUARDED_BY(mutex_) = false;
  // Until when a patch that got no answer may still land.
  Deadline doubt_until_ ABSL_GUARDED_BY(mutex_){};
  // Until when withdrawals share the fate of one that has just given up.
  Deadline impatient_until_ ABSL_GUARDED_BY(mutex_){};
  std::unique_ptr<Worker> loop_ ABSL_GUARDED_BY(mutex_);
};

// As Registry::Announce. The result keeps `writer` alive.
absl::StatusOr<Announcement> Announce(std::shared_ptr<Writer> writer, const Service& service);

}  // namespace podreg::internal

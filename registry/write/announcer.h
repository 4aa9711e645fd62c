// Keeps one stamped entry on the own pod: the writing half of the restart fence.
#pragma once

#include <atomic>
#include <memory>
#include <optional>

#include "client/base/mutex.h"
#include "client/base/worker.h"
#include "podreg/registry/registry.h"
#include "registry/sources/pod_access.h"

namespace podreg::internal {

// Thread-safe.
class Announcer final : public Announcement::Source {
 public:
  // `service` must have passed CheckServices.
  Announcer(std::shared_ptr<PodAccess> pods, RegistryOptions options, Service service);

  // Waits a while for the first write. An error is one that retrying would not mend.
  absl::Status Start();

  AnnouncementReport report() const override;
  absl::Status WaitUntilRegistered(Deadline deadline) const override;
  absl::Status Withdraw() override;

  // Stops maintaining the entry and leaves it as it is.
  void Halt(Deadline deadline);

  // A later announcement of the name exists, so this one may no longer take the entry over.
  void Yield() { takes_over_ = false; }

  const std::string& name() const { return service_.name; }

 private:
  void Run(const std::stop_token& stop);
  // Returns false when the announcement has ended.
  bool WaitForWork(Deadline retry_at);
  void Report(const absl::Status& outcome);
  absl::StatusOr<PodPatch> PatchFor(const Object& pod) const;
  bool IsTakenOver(const Object& pod) const;
  absl::Status RemoveEntry(Deadline deadline);

  const std::shared_ptr<PodAccess> pods_;
  const RegistryOptions options_;
  const Service service_;
  const std::string owner_;
  std::atomic<bool> takes_over_ = true;
  std::atomic<bool> may_have_written_ = false;

  mutable Mutex mutex_;
  mutable Condition changed_;
  AnnouncementReport report_ ABSL_GUARDED_BY(mutex_);
  bool writing_ ABSL_GUARDED_BY(mutex_) = true;
  // The own pod as its watch last showed it, if that is yet to be looked at. Null if it is gone.
  std::optional<ObjectPtr> seen_ ABSL_GUARDED_BY(mutex_);

  Mutex withdraw_mutex_;
  bool withdrawn_ ABSL_GUARDED_BY(withdraw_mutex_) = false;
  Worker worker_;
};

}  // namespace podreg::internal

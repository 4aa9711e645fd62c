// The readers that report their calls: how often they may, and what they have sent already.
#pragma once

#include <string>

#include "absl/container/flat_hash_map.h"
#include "absl/status/statusor.h"
#include "client/base/mutex.h"
#include "registry/remote/call_report.h"

namespace podreg::daemon {

// Thread-safe.
class Reporters {
 public:
  static constexpr size_t kDefaultRate = 100;

  // `rate` is how many reports one address may send in a second.
  explicit Reporters(size_t rate = kDefaultRate, std::shared_ptr<const Clock> clock = RealClock())
      : rate_(rate), clock_(std::move(clock)) {}

  // In both, `ip` is as RemoteHostOf gives it. The first is ResourceExhausted past the rate, and
  // else says how long the reporter should wait. The second is false if it has had this report.
  absl::StatusOr<Duration> Admit(const std::string& ip);
  bool IsNew(const std::string& ip, const internal::CallReport& report);

 private:
  const size_t rate_;
  const std::shared_ptr<const Clock> clock_;
  internal::Mutex mutex_;
  // Of the present second.
  Deadline second_ends_ ABSL_GUARDED_BY(mutex_){};
  absl::flat_hash_map<std::string, size_t> by_address_ ABSL_GUARDED_BY(mutex_);
  size_t admitted_ ABSL_GUARDED_BY(mutex_) = 0;
  Duration interval_ ABSL_GUARDED_BY(mutex_) = internal::kShortestReportInterval;
  // The last serial of each reporter, by a digest. Once the first is full it becomes the second.
  absl::flat_hash_map<size_t, uint64_t> serials_ ABSL_GUARDED_BY(mutex_);
  absl::flat_hash_map<size_t, uint64_t> older_serials_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace podreg::daemon

#include "registry/programs/counts/reporters.h"

#include "client/base/digest.h"

namespace podreg::daemon {
namespace {

// Each takes a connection.
constexpr size_t kReportsPerSecond = 200;
constexpr size_t kMaxSerials = 10'000;

}  // namespace

absl::StatusOr<Duration> Reporters::Admit(const std::string& ip) {
  using std::chrono::seconds;
  const internal::MutexLock lock(mutex_);
  if (const Deadline now = clock_->Now(); now >= second_ends_) {
    second_ends_ = After(seconds(1), now);
    by_address_.clear();
    const size_t reporters =
        std::exchange(admitted_, 0) * static_cast<size_t>(interval_ / seconds(1));
    interval_ = internal::ReportInterval(reporters, kReportsPerSecond);
  }
  if (!ip.empty() && ++by_address_[ip] > rate_) {
    return absl::ResourceExhaustedError(
        internal::Cat(ip, " is at the limit of ", rate_, " reports a second for one address"));
  }
  ++admitted_;
  return interval_;
}

bool Reporters::IsNew(const std::string& ip, const internal::CallReport& report) {
  const size_t key = internal::Digest(ip, report.reporter);
  const internal::MutexLock lock(mutex_);
  if (serials_.size() >= kMaxSerials) older_serials_ = std::exchange(serials_, {});
  const auto older = older_serials_.find(key);
  uint64_t& last =
      serials_.try_emplace(key, older == older_serials_.end() ? 0 : older->second).first->second;
  return std::exchange(last, std::max(last, report.serial)) < report.serial;
}

}  // namespace podreg::daemon

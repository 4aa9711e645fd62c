#include "watcher/cache/backoff.h"

#include <algorithm>

#include "absl/random/random.h"
#include "client/base/status.h"

namespace podreg::internal {

Duration Backoff::Next(const absl::Status& error) {
  if (IsUnreached(error)) ceiling_ = std::min(ceiling_, std::max(first_, kLongestDelayIfUnreached));
  const Duration half = ceiling_ / 2;
  const Duration delay = ceiling_ - Duration(absl::Uniform(absl::IntervalClosed, absl::BitGen(),
                                                           Duration::rep{0}, half.count()));
  ceiling_ = ceiling_ > last_ / 2 ? last_ : ceiling_ * 2;
  return std::max(delay, RetryAfter(error).value_or(Duration::zero()));
}

}  // namespace podreg::internal

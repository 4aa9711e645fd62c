// Jittered exponential delays between retries.
#pragma once

#include "absl/status/status.h"
#include "podreg/client/client.h"

namespace podreg::internal {

// A server that could not be reached is tried again this soon, so that a view has recovered long
// before a pod that left meanwhile has drained.
inline constexpr Duration kLongestDelayIfUnreached = std::chrono::seconds(2);

class Backoff {
 public:
  explicit Backoff(const ClientOptions& options)
      : first_(std::min(options.min_retry_delay, options.max_retry_delay)),
        last_(options.max_retry_delay),
        ceiling_(first_) {}

  // Between half and all of a ceiling that doubles, and no less than the Retry-After of `error`.
  Duration Next(const absl::Status& error);

  void Reset() { ceiling_ = first_; }

 private:
  Duration first_;
  Duration last_;
  Duration ceiling_;
};

}  // namespace podreg::internal

// The certificate authorities that a connection trusts, kept fresh.
#pragma once

#include <memory>
#include <string>

#include "client/base/mutex.h"
#include "client/config/config.h"

namespace podreg::internal {

// Thread-safe. Files are read again each minute.
class Trust {
 public:
  // An empty `authority` means the system's, found as Go finds them.
  Trust(SecretSource authority, std::shared_ptr<const Clock> clock)
      : authority_(std::move(authority)), clock_(std::move(clock)), pem_(authority_.value) {}

  bool is_the_systems() const { return authority_.empty(); }

  // PEM certificates. Empty if they are the system's and none was found.
  std::string Get();

  // A peer's certificate did not pass, so the next Get reads the files again.
  void Expire();

 private:
  const SecretSource authority_;
  const std::shared_ptr<const Clock> clock_;

  Mutex mutex_;
  std::string pem_ ABSL_GUARDED_BY(mutex_);
  Deadline expiry_ ABSL_GUARDED_BY(mutex_) = Deadline::min();
};

}  // namespace podreg::internal

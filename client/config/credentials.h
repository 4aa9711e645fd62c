// Keeps a user's identity fresh.
#pragma once

#include "client/base/mutex.h"
#include "client/config/config.h"
#include "client/config/exec_plugin.h"

namespace podreg::internal {

// Thread-safe. Files are read again each minute, and a plugin is run again when its answer
// expires; concurrent callers share one run.
class Credentials {
 public:
  Credentials(const Config& config, const ClientOptions& options)
      : user_(config.user),
        read_user_again_(config.read_user_again),
        clock_(options.clock),
        exec_timeout_(options.exec_timeout) {}

  absl::StatusOr<Identity> Get(const CallOptions& call);

  // The server refused `identity`, so the next Get reads the kubeconfig again and fetches anew,
  // unless that has happened already.
  void Refused(const Identity& identity);

 private:
  absl::StatusOr<ExecReply> Fetch(const Identity& last, const CallOptions& call) const;

  // It belongs to whoever is fetching.
  UserConfig user_;
  const std::function<std::optional<UserConfig>()> read_user_again_;
  const std::shared_ptr<const Clock> clock_;
  const Duration exec_timeout_;

  Mutex mutex_;
  Condition fetched_;
  bool fetching_ ABSL_GUARDED_BY(mutex_) = false;
  bool refused_ ABSL_GUARDED_BY(mutex_) = false;
  Identity identity_ ABSL_GUARDED_BY(mutex_);
  Deadline expiry_ ABSL_GUARDED_BY(mutex_) = Deadline::min();
};

}  // namespace podreg::internal

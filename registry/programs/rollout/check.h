// The command of --check. It runs beside the rollout, which goes on judging meanwhile.
#pragma once

#include <sys/types.h>

#include <optional>
#include <string>

#include "client/base/process.h"
#include "podreg/client/clock.h"

namespace podreg::rollout {

// Not thread-safe. Its end kills a run that is under way.
class Check {
 public:
  // An empty command has passed. Its output goes to stderr.
  Check(std::string command, internal::SpawnOptions options)
      : command_(std::move(command)), options_(std::move(options)) {}
  Check(const Check&) = delete;
  Check& operator=(const Check&) = delete;
  ~Check();

  // Runs it, and again after a failure. Empty once it has exited with 0, and else how it stands.
  std::string Poll();

 private:
  const std::string command_;
  internal::SpawnOptions options_;
  pid_t running_ = 0;
  std::optional<int> last_code_;
  std::optional<Deadline> again_at_;
};

}  // namespace podreg::rollout

// The command that "podreg run" wraps, with this process as its init.
#pragma once

#include <sys/types.h>

#include <csignal>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "client/base/file.h"
#include "podreg/client/clock.h"

namespace podreg::cli {

// "QUIT", "sigquit", "3" or "RTMIN+3". InvalidArgument for one that cannot be passed on.
absl::StatusOr<int> ParseSignal(const std::string& text);

// It runs in a session of its own, so that every signal reaches it through this process and only
// that way, and it can still read a terminal. It is killed if this process is.
class Child {
 public:
  Child() = default;
  Child(const Child&) = delete;
  Child& operator=(const Child&) = delete;
  ~Child();

  // Blocks every signal, and forks a process that waits for Start. Call it before anything is
  // opened, so that the command inherits only what this process did.
  absl::Status Prepare(std::vector<std::string> argv);

  // NotFound if there is no such program.
  absl::Status Start();

  // The next signal for this process, or nothing at the deadline.
  static std::optional<siginfo_t> NextSignal(Deadline deadline);

  void PassOn(const siginfo_t& signal) const;

  // Its exit code, if it has exited. As a container's first process it also reaps orphans.
  std::optional<int> Reap();

 private:
  std::string program_;
  pid_t pid_ = 0;
  // A byte on it starts the command. It answers with an errno, or closes as the command starts.
  internal::Descriptor gate_;
};

}  // namespace podreg::cli

// Starting child processes.
#pragma once

#include <sys/types.h>

#include <string>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"

namespace podreg::internal {

struct SpawnOptions {
  // Added to this process's environment.
  std::vector<std::pair<std::string, std::string>> env{};
  // A descriptor of -1 is inherited.
  int stdin_fd = -1;
  int stdout_fd = -1;
  bool own_process_group = false;
};

// Runs argv[0], looked up in PATH, with no shell and no signal blocked. The caller reaps it.
// NotFound if there is no such program.
absl::StatusOr<pid_t> Spawn(std::vector<std::string> argv, const SpawnOptions& options);

// The error for a program that exec refused with the errno `error`.
absl::Status CannotRun(const std::string& program, int error);

// The strings as exec takes them.
std::vector<char*> PointersTo(std::vector<std::string>& strings);

// A status from waitpid as a shell reports it: the exit code, or 128 plus the signal.
int ExitCode(int wait_status);

}  // namespace podreg::internal

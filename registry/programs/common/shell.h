// A program's dealings with its shell: signals, messages and the exit code.
#pragma once

#include <stop_token>
#include <string_view>

#include "absl/status/status.h"

namespace podreg::program {

inline constexpr int kExitFailed = 1;
inline constexpr int kExitBadInput = 2;
inline constexpr int kExitNotFound = 3;

// Logs the message of an error, and returns the exit code for `status`.
int Finish(const absl::Status& status);

// Writes to stdout and flushes.
absl::Status Print(std::string_view text);

// Stopped by SIGINT or SIGTERM. Call it before any thread is started.
std::stop_token StopOnSignal();
// Which of the two it was, or 0.
int StopSignal();

}  // namespace podreg::program

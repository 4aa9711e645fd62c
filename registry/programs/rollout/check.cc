#include "registry/programs/rollout/check.h"

#include <fcntl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>

#include "client/base/file.h"
#include "client/base/strings.h"

namespace podreg::rollout {
namespace {

constexpr Duration kPauseAfterFailedCheck = std::chrono::seconds(2);

}  // namespace

Check::~Check() {
  if (running_ == 0) return;
  kill(-running_, SIGKILL);
  waitpid(running_, nullptr, 0);
}

std::string Check::Poll() {
  if (int status = 0; running_ != 0 && waitpid(running_, &status, WNOHANG) == running_) {
    running_ = 0;
    last_code_ = internal::ExitCode(status);
    again_at_ = After(kPauseAfterFailedCheck);
  }
  if (command_.empty() || last_code_ == 0) return "";
  if (running_ == 0 && (!again_at_ || RealClock()->Now() >= *again_at_)) {
    const internal::Descriptor nothing(open("/dev/null", O_RDONLY | O_CLOEXEC));
    options_.stdin_fd = nothing.get();
    options_.stdout_fd = STDERR_FILENO;
    options_.own_process_group = true;
    const absl::StatusOr<pid_t> child = internal::Spawn({"/bin/sh", "-c", command_}, options_);
    if (!child.ok()) return std::string(child.status().message());
    running_ = *child;
  }
  return last_code_ ? internal::Cat("--check exited with ", *last_code_) : "--check is running";
}

}  // namespace podreg::rollout

// podreg run: announces for as long as a child process lives.
#include <sys/wait.h>

#include <csignal>
#include <optional>

#include "absl/time/time.h"
#include "client/process.h"
#include "client/status.h"
#include "registry/cli/commands.h"
#include "registry/pod_edit.h"

namespace podreg::cli {
namespace {

// As a shell reports them.
constexpr int kCannotExecute = 126;
constexpr int kCommandNotFound = 127;

sigset_t BlockSignals() {
  sigset_t signals;
  sigemptyset(&signals);
  for (const int number : {SIGTERM, SIGINT, SIGHUP, SIGQUIT, SIGUSR1, SIGUSR2, SIGWINCH, SIGCHLD}) {
    sigaddset(&signals, number);
  }
  // If it were ignored, as a parent may have left it, the exit code would be lost.
  (void)std::signal(SIGCHLD, SIG_DFL);
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);
  return signals;
}

// Returns 0 at the deadline.
int NextSignal(const sigset_t& signals, Deadline deadline) {
  while (true) {
    const auto left = std::min<Deadline::duration>(deadline - std::chrono::steady_clock::now(),
                                                   std::chrono::hours(1));
    if (left <= Deadline::duration::zero()) return 0;
    const timespec timeout = absl::ToTimespec(absl::FromChrono(left));
    if (const int number = sigtimedwait(&signals, nullptr, &timeout); number > 0) return number;
  }
}

int Supervise(pid_t child, const sigset_t& signals, std::vector<Announcement>& announcements,
              Duration drain) {
  int held_signal = 0;
  Deadline drained = kNoDeadline;
  while (true) {
    const int number = NextSignal(signals, drained);
    if (number == SIGCHLD) {
      int status = 0;
      if (waitpid(child, &status, WNOHANG) == child) return internal::ExitCode(status);
    } else if ((number == SIGTERM || number == SIGINT) && held_signal == 0) {
      // The child goes on serving until clients have heard of the withdrawal.
      held_signal = number;
      announcements.clear();
      drained = After(drain);
    } else {
      kill(child, number == 0 ? held_signal : number);
      if (number == 0 || number == SIGTERM || number == SIGINT) drained = kNoDeadline;
    }
  }
}

}  // namespace

absl::StatusOr<int> Run(const Arguments& arguments) {
  if (arguments.command.empty()) return internal::Invalid("give the command to run after --");
  PODREG_ASSIGN_OR_RETURN(const std::vector<Service> services, ServicesToRegister(arguments));
  PODREG_RETURN_IF_ERROR(internal::Annotate(
      internal::CheckServices(services, arguments.registry.dialects), "cannot announce"));
  const sigset_t signals = BlockSignals();
  PODREG_ASSIGN_OR_RETURN(const auto registry, OpenForWriting(arguments));
  std::vector<Announcement> announcements;
  for (const Service& service : services) {
    PODREG_ASSIGN_OR_RETURN(Announcement announcement, registry->Announce(service));
    announcements.push_back(std::move(announcement));
  }
  const absl::StatusOr<pid_t> child = internal::Spawn(arguments.command, {});
  if (child.ok()) return Supervise(*child, signals, announcements, arguments.drain);
  Log(LogLevel::kWarning, internal::ToStd(child.status().message()));
  return absl::IsNotFound(child.status()) ? kCommandNotFound : kCannotExecute;
}

}  // namespace podreg::cli

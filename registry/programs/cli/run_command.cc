// podreg run: announces for as long as a child process lives.
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <future>
#include <optional>

#include "absl/time/time.h"
#include "client/base/process.h"
#include "client/base/status.h"
#include "registry/programs/cli/commands.h"
#include "registry/write/check.h"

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

// Each announcement waits for the server on a thread of its own, so that an outage costs one
// timeout and not one for each service.
class Announcements {
 public:
  Announcements() = default;
  Announcements(const Announcements&) = delete;
  Announcements& operator=(const Announcements&) = delete;
  ~Announcements() { StartWithdrawing(); }

  absl::Status Make(Registry& registry, const std::vector<Service>& services) {
    std::vector<std::future<absl::StatusOr<Announcement>>> started;
    started.reserve(services.size());
    for (const Service& service : services) {
      started.push_back(std::async(std::launch::async, [&] { return registry.Announce(service); }));
    }
    absl::Status outcome;
    for (auto& one : started) {
      absl::StatusOr<Announcement> announcement = one.get();
      outcome.Update(announcement.status());
      if (announcement.ok()) running_.push_back(*std::move(announcement));
    }
    return outcome;
  }

  void StartWithdrawing() {
    for (Announcement& announcement : std::exchange(running_, {})) {
      withdrawals_.push_back(
          std::async(std::launch::async, [held = std::move(announcement)]() mutable {
            const Announcement ending = std::move(held);
          }));
    }
  }

  bool Withdrawn() const {
    return std::ranges::all_of(withdrawals_, [](const std::future<void>& withdrawal) {
      return withdrawal.wait_for(Duration::zero()) == std::future_status::ready;
    });
  }

 private:
  std::vector<Announcement> running_;
  std::vector<std::future<void>> withdrawals_;
};

// The child's exit code, if it has exited. As a container's first process it also reaps orphans.
std::optional<int> Reap(pid_t child) {
  int status = 0;
  for (pid_t ended = 0; (ended = waitpid(getpid() == 1 ? -1 : child, &status, WNOHANG)) > 0;) {
    if (ended == child) return internal::ExitCode(status);
  }
  return std::nullopt;
}

int Supervise(pid_t child, const sigset_t& signals, Announcements& announcements, Duration drain) {
  constexpr Duration kWithdrawalPoll(10);
  // The child goes on serving until the withdrawal is written, and clients have heard of it.
  int held_signal = 0;
  bool draining = false;
  Deadline next_look = kNoDeadline;
  while (true) {
    const int number = NextSignal(signals, next_look);
    const bool ends = number == SIGTERM || number == SIGINT;
    if (number == SIGCHLD) {
      if (const std::optional<int> code = Reap(child)) return *code;
    } else if (ends && held_signal == 0) {
      held_signal = number;
      announcements.StartWithdrawing();
      next_look = After(kWithdrawalPoll);
    } else if (number == 0 && !draining) {
      draining = announcements.Withdrawn();
      next_look = After(draining ? drain : kWithdrawalPoll);
    } else {
      kill(child, number == 0 ? held_signal : number);
      if (number == 0 || ends) next_look = kNoDeadline;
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
  Announcements announcements;
  PODREG_RETURN_IF_ERROR(announcements.Make(*registry, services));
  const absl::StatusOr<pid_t> child = internal::Spawn(arguments.command, {});
  if (child.ok()) return Supervise(*child, signals, announcements, arguments.drain);
  Log(LogLevel::kWarning, internal::ToStd(child.status().message()));
  return absl::IsNotFound(child.status()) ? kCommandNotFound : kCannotExecute;
}

}  // namespace podreg::cli

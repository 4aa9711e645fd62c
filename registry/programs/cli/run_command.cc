// podreg run: announces for as long as a child process lives.
#include <csignal>
#include <future>
#include <optional>

#include "client/base/status.h"
#include "registry/programs/cli/child.h"
#include "registry/programs/cli/commands.h"
#include "registry/write/check.h"

namespace podreg::cli {
namespace {

// As a shell reports them.
constexpr int kCannotExecute = 126;
constexpr int kCommandNotFound = 127;

// Each call waits on a thread of its own, so that the services share patches and timeouts, and so
// that signals are passed on meanwhile.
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

int Supervise(Child& child, Announcements& announcements, const Arguments& arguments) {
  constexpr Duration kWithdrawalPoll(10);
  // The child goes on serving until the withdrawal is written, and clients have heard of it.
  std::optional<siginfo_t> held;
  bool draining = false;
  Deadline next_look = kNoDeadline;
  while (true) {
    const std::optional<siginfo_t> signal = Child::NextSignal(next_look);
    const int number = signal ? signal->si_signo : 0;
    const bool stops = std::ranges::count(arguments.stop_signals, number) > 0;
    if (number == SIGCHLD) {
      if (const std::optional<int> code = child.Reap()) return *code;
    } else if (stops && !held) {
      held = signal;
      announcements.StartWithdrawing();
      next_look = After(kWithdrawalPoll);
    } else if (signal) {
      child.PassOn(*signal);
      if (stops) next_look = kNoDeadline;
    } else if (!draining) {
      draining = announcements.Withdrawn();
      next_look = After(draining ? arguments.drain : kWithdrawalPoll);
    } else if (held) {
      child.PassOn(*held);
      next_look = kNoDeadline;
    }
  }
}

}  // namespace

absl::StatusOr<int> Run(const Arguments& arguments) {
  if (arguments.command.empty()) return internal::Invalid("give the command to run after --");
  PODREG_ASSIGN_OR_RETURN(const std::vector<Service> services, ServicesToRegister(arguments));
  PODREG_RETURN_IF_ERROR(internal::Annotate(
      internal::CheckServices(services, arguments.registry.dialects), "cannot announce"));
  Child child;
  PODREG_RETURN_IF_ERROR(child.Prepare(arguments.command));
  PODREG_ASSIGN_OR_RETURN(const auto registry, OpenForWriting(arguments));
  Announcements announcements;
  PODREG_RETURN_IF_ERROR(announcements.Make(*registry, services));
  const absl::Status started = child.Start();
  if (started.ok()) return Supervise(child, announcements, arguments);
  Log(LogLevel::kWarning, internal::ToStd(started.message()));
  return absl::IsNotFound(started) ? kCommandNotFound : kCannotExecute;
}

}  // namespace podreg::cli

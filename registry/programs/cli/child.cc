#include "registry/programs/cli/child.h"

#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/strip.h"
#include "absl/time/time.h"
#include "client/base/process.h"
#include "client/base/status.h"

namespace podreg::cli {
namespace {

using internal::ErrnoText;

sigset_t AllSignals() {
  sigset_t all;
  sigfillset(&all);
  return all;
}

// Between fork and exec, so it calls nothing that allocates or locks.
[[noreturn]] void BecomeCommand(int gate, char* const* argv) {
  setsid();
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  if (char start = 0; read(gate, &start, 1) != 1) _exit(1);
  sigset_t none;
  sigemptyset(&none);
  pthread_sigmask(SIG_SETMASK, &none, nullptr);
  execvp(argv[0], argv);
  const int error = errno;
  send(gate, &error, sizeof error, MSG_NOSIGNAL);
  _exit(1);
}

}  // namespace

absl::StatusOr<int> ParseSignal(const std::string& text) {
  const std::string upper = absl::AsciiStrToUpper(text);
  absl::string_view name = absl::StripPrefix(upper, "SIG");
  const int base = absl::ConsumePrefix(&name, "RTMIN") ? SIGRTMIN : 0;
  int number = 0;
  if (!absl::SimpleAtoi(name, &number) && !name.empty()) number = -NSIG;
  number = std::min(number, NSIG) + base;
  for (int known = 1; known < SIGRTMIN && base == 0; ++known) {
    if (sigabbrev_np(known) != nullptr && name == sigabbrev_np(known)) number = known;
  }
  if (number <= 0 || number > SIGRTMAX) {
    return internal::Invalid(internal::Quote(text), " is not a signal such as QUIT or 3");
  }
  if (number != SIGKILL && number != SIGSTOP && number != SIGCHLD) return number;
  return internal::Invalid("the signal ", text, " cannot be held back and passed on");
}

Child::~Child() {
  if (pid_ <= 0) return;
  kill(pid_, SIGKILL);
  waitpid(pid_, nullptr, 0);
}

absl::Status Child::Prepare(std::vector<std::string> argv) {
  program_ = argv.front();
  // If it were ignored, as a parent may have left it, the exit code would be lost.
  (void)std::signal(SIGCHLD, SIG_DFL);
  const sigset_t all = AllSignals();
  pthread_sigmask(SIG_BLOCK, &all, nullptr);
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0) {
    return absl::InternalError("cannot make a socket: " + ErrnoText(errno));
  }
  gate_.Reset(ends[0]);
  const internal::Descriptor theirs(ends[1]);
  const std::vector<char*> pointers = internal::PointersTo(argv);
  pid_ = fork();
  if (pid_ < 0) return absl::ResourceExhaustedError("cannot fork: " + ErrnoText(errno));
  if (pid_ > 0) return absl::OkStatus();
  gate_.Reset();
  BecomeCommand(theirs.get(), pointers.data());
}

absl::Status Child::Start() {
  int error = 0;
  send(gate_.get(), "!", 1, MSG_NOSIGNAL);
  const bool failed = recv(gate_.get(), &error, sizeof error, MSG_WAITALL) > 0;
  gate_.Reset();
  return failed ? internal::CannotRun(program_, error) : absl::OkStatus();
}

std::optional<siginfo_t> Child::NextSignal(Deadline deadline) {
  const sigset_t all = AllSignals();
  while (true) {
    const auto left = std::min<Deadline::duration>(deadline - std::chrono::steady_clock::now(),
                                                   std::chrono::hours(1));
    if (left <= Deadline::duration::zero()) return std::nullopt;
    const timespec timeout = absl::ToTimespec(absl::FromChrono(left));
    if (siginfo_t signal{}; sigtimedwait(&all, &signal, &timeout) > 0) return signal;
  }
}

void Child::PassOn(const siginfo_t& signal) const {
  const bool from_terminal = signal.si_code == SI_KERNEL;
  if (signal.si_code == SI_QUEUE) {
    sigqueue(pid_, signal.si_signo, signal.si_value);
  } else {
    // A terminal's signals, and the one that ends a Ctrl-Z, are for the whole job.
    kill(from_terminal || signal.si_signo == SIGCONT ? -pid_ : pid_, signal.si_signo);
  }
  if (from_terminal && signal.si_signo == SIGTSTP && getpid() != 1) {
    // Ctrl-Z does not stop a process group that is in a session of its own.
    kill(-pid_, SIGSTOP);
    (void)raise(SIGSTOP);
  }
}

std::optional<int> Child::Reap() {
  std::optional<int> code;
  int status = 0;
  for (pid_t ended = 0; (ended = waitpid(getpid() == 1 ? -1 : pid_, &status, WNOHANG)) > 0;) {
    if (ended == pid_) code = internal::ExitCode(status);
  }
  if (code) pid_ = 0;
  return code;
}

}  // namespace podreg::cli

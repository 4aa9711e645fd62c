#include "test/support/process.h"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <stdexcept>

#include "absl/strings/str_split.h"
#include "client/base/file.h"
#include "client/base/process.h"

namespace podreg::test {

Process::Process(Argv argv, const ProcessOptions& options) : name_(argv.front()) {
  const internal::Descriptor in(
      open(files_.Write("in", options.input).c_str(), O_RDONLY | O_CLOEXEC));
  const internal::Descriptor out(
      open(files_.Write("out", "").c_str(), O_WRONLY | O_APPEND | O_CLOEXEC));
  const internal::Descriptor err(
      open(files_.Write("err", "").c_str(), O_WRONLY | O_APPEND | O_CLOEXEC));
  for (const auto& [name, value] : options.env) argv.insert(argv.begin(), name + "=" + value);
  argv.insert(argv.begin(), "/usr/bin/env");
  std::vector<char*> pointers;
  for (std::string& word : argv) pointers.push_back(word.data());
  pointers.push_back(nullptr);

  pid_ = fork();
  if (pid_ < 0) throw std::runtime_error("cannot fork");
  if (pid_ > 0) return;
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  setpgid(0, 0);
  sigset_t none;
  sigemptyset(&none);
  pthread_sigmask(SIG_SETMASK, &none, nullptr);
  dup2(in.get(), STDIN_FILENO);
  dup2(out.get(), STDOUT_FILENO);
  dup2(err.get(), STDERR_FILENO);
  execv(pointers.front(), pointers.data());
  _exit(127);
}

Process::~Process() {
  if (exit_code_) return;
  kill(-pid_, SIGKILL);
  kill(pid_, SIGKILL);
  waitpid(pid_, nullptr, 0);
}

void Process::Signal(int number) const {
  if (!exit_code_) kill(pid_, number);
}

bool Process::Running() {
  siginfo_t info{};
  // Its id cannot be reused before it is reaped, so that is the time to end what it left behind.
  if (!exit_code_ &&
      waitid(P_PID, static_cast<id_t>(pid_), &info, WEXITED | WNOHANG | WNOWAIT) == 0 &&
      info.si_pid == pid_) {
    kill(-pid_, SIGKILL);
    int status = 0;
    waitpid(pid_, &status, 0);
    exit_code_ = internal::ExitCode(status);
  }
  return !exit_code_;
}

int Process::Wait() {
  if (!Eventually([&] { return !Running(); }, std::chrono::minutes(2))) {
    throw std::runtime_error(name_ + " did not exit:\n" + out() + err());
  }
  return exit_code_.value_or(-1);
}

std::vector<std::string> Process::lines() const {
  std::vector<std::string> all = absl::StrSplit(out(), '\n');
  all.pop_back();
  return all;
}

void Process::AwaitOutput(const std::string& text) {
  Eventually([&] { return !Running() || Contains(out() + err(), text); });
  if (Contains(out() + err(), text)) return;
  throw std::runtime_error(name_ + " did not write \"" + text + "\":\n" + out() + err());
}

Outcome Run(Argv argv, const ProcessOptions& options) {
  Process process(std::move(argv), options);
  const int code = process.Wait();
  return {.code = code, .out = process.out(), .err = process.err()};
}

std::string MustRun(Argv argv, const ProcessOptions& options) {
  const std::string name = argv.front();
  Outcome outcome = Run(std::move(argv), options);
  if (outcome.code != 0) throw std::runtime_error(name + " failed:\n" + outcome.out + outcome.err);
  return std::move(outcome.out);
}

std::string BuiltProgram(const std::string& name) {
  const bool installed = name == "podreg" || name == "podregd";
  return (installed ? PODREG_BINARY_DIR "/" : PODREG_BINARY_DIR "/bin/") + name;
}

}  // namespace podreg::test

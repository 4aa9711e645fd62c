#include "registry/programs/common/shell.h"

#include <atomic>
#include <cerrno>
#include <csignal>
#include <cstdio>
#include <thread>

#include "client/base/strings.h"
#include "podreg/client/log.h"

namespace podreg::program {

namespace {

std::atomic<int> stop_signal = 0;

}  // namespace

int Finish(const absl::Status& status) {
  if (status.ok()) return 0;
  Log(LogLevel::kWarning, internal::ToStd(status.message()));
  if (absl::IsCancelled(status) && stop_signal != 0) return 128 + stop_signal;
  if (absl::IsInvalidArgument(status) || absl::IsAlreadyExists(status)) return kExitBadInput;
  return absl::IsNotFound(status) ? kExitNotFound : kExitFailed;
}

absl::Status Print(std::string_view text) {
  if (std::fwrite(text.data(), 1, text.size(), stdout) == text.size() && std::fflush(stdout) == 0) {
    return absl::OkStatus();
  }
  return absl::DataLossError("cannot write the output: " + internal::ErrnoText(errno));
}

std::stop_token StopOnSignal() {
  sigset_t signals;
  sigemptyset(&signals);
  sigaddset(&signals, SIGINT);
  sigaddset(&signals, SIGTERM);
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);
  std::stop_source source;
  std::stop_token token = source.get_token();
  std::thread([signals, source]() mutable {
    int number = 0;
    sigwait(&signals, &number);
    stop_signal = number;
    source.request_stop();
    // A second signal ends a program that is stuck, such as on a full pipe.
    sigwait(&signals, &number);
    std::_Exit(128 + number);
  }).detach();
  return token;
}

int StopSignal() { return stop_signal; }

}  // namespace podreg::program

#include "client/config/exec_plugin.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/wait.h>
#include <termios.h>
#include <unistd.h>

#include <array>
#include <csignal>

#include "absl/time/clock.h"
#include "absl/time/time.h"
#include "client/base/file.h"
#include "client/base/json.h"
#include "client/base/process.h"
#include "client/base/status.h"

namespace podreg::internal {
namespace {

constexpr size_t kMaxExecReplyBytes = 1 * kMiB;

// Reads until `pid` exits. It does not wait for the end of the pipe, which a daemon that the
// plugin left behind may hold open.
absl::Status Collect(pid_t pid, int fd, const CallOptions& call, std::string& output,
                     std::optional<int>& exit_code) {
  constexpr int kPollMilliseconds = 10;
  pollfd pipe{.fd = fd, .events = POLLIN, .revents = 0};
  std::array<char, 16384> chunk;
  while (true) {
    if (call.stop.stop_requested()) return absl::CancelledError("cancelled");
    if (std::chrono::steady_clock::now() >= call.deadline) {
      return absl::DeadlineExceededError("it did not answer in time");
    }
    if (poll(&pipe, 1, exit_code ? 0 : kPollMilliseconds) > 0) {
      const ssize_t count = read(fd, chunk.data(), chunk.size());
      if (count == 0) pipe.fd = -1;
      if (count > 0) output.append(chunk.data(), static_cast<size_t>(count));
      if (output.size() <= kMaxExecReplyBytes) continue;
      return absl::UnauthenticatedError(
          Cat("its reply is larger than the limit of ", kMaxExecReplyBytes / kMiB, " MiB"));
    }
    if (exit_code) return absl::OkStatus();
    int status = 0;
    // A host that reaps every child makes this fail; the reply then speaks for itself.
    if (waitpid(pid, &status, WNOHANG) != 0) exit_code = ExitCode(status);
  }
}

absl::StatusOr<std::string> Run(const ExecConfig& plugin, const CallOptions& call) {
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) return absl::InternalError(ErrnoText(errno));
  const Descriptor reader(ends[0]);
  Descriptor writer(ends[1]);
  const Descriptor nothing(open("/dev/null", O_RDONLY | O_CLOEXEC));

  termios terminal{};
  const bool has_terminal = plugin.interactive && tcgetattr(STDIN_FILENO, &terminal) == 0;

  // In a group of its own its children can be killed too, but it could not read from a terminal,
  // and Ctrl-C would miss it.
  SpawnOptions options{.env = plugin.env,
                       .stdin_fd = has_terminal ? -1 : nothing.get(),
                       .stdout_fd = writer.get(),
                       .own_process_group = !has_terminal && isatty(STDERR_FILENO) == 0};
  options.env.emplace_back("KUBERNETES_EXEC_INFO", plugin.info);
  std::vector<std::string> argv = plugin.args;
  argv.insert(argv.begin(), plugin.command);
  const absl::StatusOr<pid_t> pid = Spawn(std::move(argv), options);
  if (!pid.ok()) {
    return absl::UnauthenticatedError(Cat(pid.status().message(),
                                          plugin.install_hint.empty() ? "" : "; ",
                                          Printable(plugin.install_hint, 500)));
  }
  writer.Reset();

  std::string output;
  std::optional<int> exit_code;
  const absl::Status status = Collect(*pid, reader.get(), call, output, exit_code);
  if (!exit_code) {
    kill(options.own_process_group ? -*pid : *pid, SIGKILL);
    waitpid(*pid, nullptr, 0);
    // It may have turned the echo off to ask for a password.
    if (has_terminal) tcsetattr(STDIN_FILENO, TCSANOW, &terminal);
  }
  PODREG_RETURN_IF_ERROR(status);
  if (exit_code == 0) return output;
  return absl::UnauthenticatedError(Cat("it exited with code ", exit_code.value_or(-1)));
}

}  // namespace

absl::StatusOr<ExecReply> ParseExecReply(std::string_view reply, std::string_view api_version) {
  JsonParser parser;
  const auto root = parser.Parse(reply);
  if (!root.ok()) return absl::UnauthenticatedError(Cat("its reply is ", root.status().message()));
  if (Text(Member(**root, "apiVersion")) != api_version) {
    return absl::UnauthenticatedError(Cat("its reply is not an ExecCredential of ", api_version));
  }
  const Json& status = Member(**root, "status");
  ExecReply out{
      .identity = {.token = std::string(Text(Member(status, "token"))),
                   .certificate = std::string(Text(Member(status, "clientCertificateData"))),
                   .key = std::string(Text(Member(status, "clientKeyData")))}};
  const Identity& identity = out.identity;
  if (identity.certificate.empty() != identity.key.empty() ||
      (identity.token.empty() && identity.key.empty())) {
    return absl::UnauthenticatedError("its reply needs a token, or a certificate and its key");
  }
  if (const auto expiry = Text(Member(status, "expirationTimestamp")); !expiry.empty()) {
    absl::Time time;
    if (!absl::ParseTime(absl::RFC3339_full, ToAbsl(expiry), &time, nullptr)) {
      return absl::UnauthenticatedError("its expirationTimestamp is not an RFC 3339 time");
    }
    out.lifetime = absl::ToChronoMilliseconds(time - absl::Now());
  }
  return out;
}

absl::StatusOr<ExecReply> RunExecPlugin(const ExecConfig& plugin, const CallOptions& call) {
  const absl::StatusOr<std::string> output = Run(plugin, call);
  auto reply = output.ok() ? ParseExecReply(*output, plugin.api_version) : output.status();
  if (reply.ok()) return reply;
  return Annotate(reply.status(), Cat("credential plugin ", Printable(plugin.command)));
}

}  // namespace podreg::internal

#include "client/config/credentials.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "client/base/file.h"
#include "client/base/status.h"

namespace podreg::internal {
namespace {

constexpr Duration kFileLifetime = std::chrono::minutes(1);

// A file caught in mid-rotation is empty or missing, so the last value stands in for it.
std::string Read(const SecretSource& source, const std::string& last) {
  if (source.path.empty()) return source.value;
  std::string content = ReadFile(source.path).value_or("");
  if (!absl::StripAsciiWhitespace(content).empty()) return content;
  return last.empty() ? source.value : last;
}

}  // namespace

absl::StatusOr<ExecReply> Credentials::Fetch(const Identity& last, const CallOptions& call) const {
  ExecReply reply;
  if (user_.exec) {
    const Deadline limit = After(exec_timeout_);
    absl::StatusOr<ExecReply> answer =
        RunExecPlugin(*user_.exec, {.deadline = std::min(call.deadline, limit), .stop = call.stop});
    if (absl::IsDeadlineExceeded(answer.status()) && limit <= call.deadline) {
      return absl::DeadlineExceededError(
          Cat(answer.status().message(), "; allow it more with --exec-timeout or exec_timeout"));
    }
    PODREG_ASSIGN_OR_RETURN(reply, std::move(answer));
  } else {
    reply = {.identity = {.token = Read(user_.token, last.token),
                          .certificate = Read(user_.certificate, last.certificate),
                          .key = Read(user_.key, last.key)},
             .lifetime = kFileLifetime};
  }
  std::string& token = reply.identity.token;
  absl::StripAsciiWhitespace(&token);
  if (std::ranges::any_of(token, [](unsigned char c) { return absl::ascii_iscntrl(c); })) {
    return absl::UnauthenticatedError("the token holds a line break or another control character");
  }
  if (token.empty() && !user_.token.path.empty()) {
    return absl::UnauthenticatedError(Cat(Printable(user_.token.path), " holds no token"));
  }
  return reply;
}

absl::StatusOr<Identity> Credentials::Get(const CallOptions& call) {
  const auto wake = WakeOnStop(call.stop, mutex_, fetched_);
  MutexLock lock(mutex_);
  while (fetching_ && !call.stop.stop_requested() && fetched_.Wait(lock, call.deadline)) {
  }
  if (call.stop.stop_requested()) return absl::CancelledError("cancelled");
  if (fetching_) return absl::DeadlineExceededError("timed out waiting for credentials");
  if (clock_->Now() < expiry_) return identity_;

  fetching_ = true;
  const Identity last = identity_;
  const bool refused = refused_;
  lock.Unlock();
  if (refused && read_user_again_) user_ = read_user_again_().value_or(user_);
  absl::StatusOr<ExecReply> reply = Fetch(last, call);
  lock.Lock();
  fetching_ = false;
  fetched_.NotifyAll();
  if (!reply.ok()) return reply.status();
  refused_ = false;
  identity_ = std::move(reply->identity);
  expiry_ = After(reply->lifetime.value_or(Duration::max()), clock_->Now());
  return identity_;
}

void Credentials::Refused(const Identity& identity) {
  const MutexLock lock(mutex_);
  if (identity != identity_) return;
  refused_ = true;
  expiry_ = Deadline::min();
}

}  // namespace podreg::internal

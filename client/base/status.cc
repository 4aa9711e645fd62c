#include "client/base/status.h"

#include "absl/strings/cord.h"
#include "absl/strings/numbers.h"

namespace podreg::internal {
namespace {

constexpr const char* kRetryAfterPayload = "podreg/retry-after-ms";
constexpr const char* kUnreachedPayload = "podreg/unreached";

}  // namespace

absl::Status Annotate(const absl::Status& status, std::string_view context) {
  if (status.ok()) return status;
  absl::Status annotated(status.code(), Cat(context, ": ", status.message()));
  if (const auto delay = RetryAfter(status)) SetRetryAfter(annotated, *delay);
  if (IsUnreached(status)) MarkUnreached(annotated);
  return annotated;
}

absl::Status Unshared(const absl::Status& status) { return {status.code(), status.message()}; }

void SetRetryAfter(absl::Status& status, Duration delay) {
  // From a view: clang 18 and later cannot link to a GCC-built Cord's constructor for strings.
  status.SetPayload(kRetryAfterPayload, absl::Cord(ToAbsl(Cat(delay.count()))));
}

std::optional<Duration> RetryAfter(const absl::Status& status) {
  const auto payload = status.GetPayload(kRetryAfterPayload);
  Duration::rep count = 0;
  if (!payload || !absl::SimpleAtoi(std::string(*payload), &count)) return std::nullopt;
  return Duration(count);
}

void MarkUnreached(absl::Status& status) { status.SetPayload(kUnreachedPayload, absl::Cord()); }

bool IsUnreached(const absl::Status& status) {
  return status.GetPayload(kUnreachedPayload).has_value();
}

absl::Status AsServerFault(const absl::Status& status) {
  const bool misleading = absl::IsNotFound(status) || absl::IsInvalidArgument(status);
  return misleading ? absl::FailedPreconditionError(status.message()) : status;
}

bool IsTransient(const absl::Status& status) {
  switch (status.code()) {
    case absl::StatusCode::kUnavailable:
    case absl::StatusCode::kDeadlineExceeded:
    case absl::StatusCode::kResourceExhausted:
    case absl::StatusCode::kInternal:
    case absl::StatusCode::kAborted:
    case absl::StatusCode::kDataLoss:
    case absl::StatusCode::kOutOfRange: return true;
    default: return false;
  }
}

}  // namespace podreg::internal

// Building and passing on absl::Status values.
#pragma once

#include <optional>
#include <string_view>
#include <utility>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "client/base/strings.h"
#include "podreg/client/clock.h"

#define PODREG_RETURN_IF_ERROR(expression)                                  \
  do {                                                                      \
    if (absl::Status failure = (expression); !failure.ok()) return failure; \
  } while (false)

#define PODREG_JOIN_INNER(a, b) a##b
#define PODREG_JOIN(a, b) PODREG_JOIN_INNER(a, b)
// NOLINTBEGIN(bugprone-macro-parentheses): `target` may be a declaration
#define PODREG_ASSIGN_OR_RETURN(target, expression)                                         \
  auto PODREG_JOIN(result_, __LINE__) = (expression);                                       \
  if (!PODREG_JOIN(result_, __LINE__).ok()) return PODREG_JOIN(result_, __LINE__).status(); \
  target = *std::move(PODREG_JOIN(result_, __LINE__))
// NOLINTEND(bugprone-macro-parentheses)

namespace podreg::internal {

template <typename... Parts>
absl::Status Invalid(const Parts&... parts) {
  return absl::InvalidArgumentError(Cat(parts...));
}

// "context: message", with the same code and marks. OK stays OK.
absl::Status Annotate(const absl::Status& status, std::string_view context);

// A copy that shares no memory, for handing to another thread. Abseil counts references in code
// that is not instrumented, which ThreadSanitizer takes for a race.
absl::Status Unshared(const absl::Status& status);

// The server's request to wait. Every 429 carries one.
void SetRetryAfter(absl::Status& status, Duration delay);
std::optional<Duration> RetryAfter(const absl::Status& status);

// The request got no answer at all, and so has cost the server next to nothing.
void MarkUnreached(absl::Status& status);
bool IsUnreached(const absl::Status& status);

// For a caller whose NotFound and InvalidArgument speak of its own arguments: a 404 or a 400, which
// any proxy can send, becomes FailedPrecondition.
absl::Status AsServerFault(const absl::Status& status);

// Whether the same request may succeed later with nobody changing anything.
bool IsTransient(const absl::Status& status);

}  // namespace podreg::internal

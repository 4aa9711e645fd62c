// The server's failures as absl::Status values.
#pragma once

#include <cstdint>
#include <string_view>

#include "absl/status/status.h"

namespace podreg::internal {

// From the fields of a Kubernetes Status object.
absl::Status ServerError(int code, std::string_view message, int64_t retry_after_seconds = 0);

// From a failed response, whose body is a Status in JSON or protobuf, plain text or a web page.
absl::Status HttpError(int code, std::string_view body, int64_t retry_after_seconds);

}  // namespace podreg::internal

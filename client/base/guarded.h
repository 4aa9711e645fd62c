// Running other people's code where an exception must not pass: at the top of a thread, in a
// destructor, or under a C library.
#pragma once

#include <string_view>
#include <type_traits>

#include "absl/status/status.h"

namespace podreg::internal {

// Logs the exception that is being handled, and returns it as an Internal error.
absl::Status ReportException(std::string_view thrower);

// `function` returns void, a Status or a StatusOr. `thrower` is such as "a callback".
template <typename Function>
std::invoke_result_t<Function> Guarded(std::string_view thrower, const Function& function) {
  try {
    return function();
  } catch (...) {
    return static_cast<std::invoke_result_t<Function>>(ReportException(thrower));
  }
}

// Calls a user's callback, if it is set.
template <typename Callback, typename... Args>
void CallUser(const Callback& callback, const Args&... args) {
  if (callback) Guarded("a callback", [&] { callback(args...); });
}

}  // namespace podreg::internal

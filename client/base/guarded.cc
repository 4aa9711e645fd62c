#include "client/base/guarded.h"

#include <exception>

#include "client/base/strings.h"
#include "podreg/client/log.h"

namespace podreg::internal {

absl::Status ReportException(std::string_view thrower) {
  std::string message = Cat(thrower, " threw an exception");
  try {
    throw;
  } catch (const std::exception& error) {
    message += Cat(": ", error.what());
  } catch (...) {  // NOLINT(bugprone-empty-catch): it has no text to add
  }
  Log(LogLevel::kWarning, message);
  return absl::InternalError(message);
}

}  // namespace podreg::internal

#include "podreg/client/log.h"

#include <mutex>
#include <utility>

namespace podreg {
namespace {

struct Logger {
  std::mutex mutex;
  LogSink sink;
};

Logger& TheLogger() {
  static auto* const logger = new Logger;
  return *logger;
}

}  // namespace

void SetLogSink(LogSink sink) {
  Logger& logger = TheLogger();
  const std::lock_guard lock(logger.mutex);
  logger.sink.swap(sink);
}

void Log(LogLevel level, std::string_view message) {
  Logger& logger = TheLogger();
  const std::lock_guard lock(logger.mutex);
  try {
    if (logger.sink) logger.sink(level, message);
  } catch (...) {  // NOLINT(bugprone-empty-catch): a failing sink leaves nowhere to report to
  }
}

}  // namespace podreg

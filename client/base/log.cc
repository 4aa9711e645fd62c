#include "podreg/client/log.h"

#include "client/base/deferred_log.h"
#include "client/base/mutex.h"

namespace podreg {
namespace {

using internal::DeferredLog;
using internal::MutexLock;

struct Logger {
  internal::Mutex mutex;
  LogSink sink ABSL_GUARDED_BY(mutex);
};

Logger& TheLogger() {
  static auto* const logger = new Logger;
  return *logger;
}

thread_local DeferredLog* outermost_deferral = nullptr;

}  // namespace

void SetLogSink(LogSink sink) {
  Logger& logger = TheLogger();
  const MutexLock lock(logger.mutex);
  logger.sink.swap(sink);
}

void Log(LogLevel level, std::string_view message) {
  if (outermost_deferral != nullptr) {
    outermost_deferral->messages_.emplace_back(level, message);
    return;
  }
  Logger& logger = TheLogger();
  const MutexLock lock(logger.mutex);
  try {
    if (logger.sink) logger.sink(level, message);
  } catch (...) {  // NOLINT(bugprone-empty-catch): a failing sink leaves nowhere to report to
  }
}

DeferredLog::DeferredLog() {
  if (outermost_deferral == nullptr) outermost_deferral = this;
}

DeferredLog::~DeferredLog() {
  if (outermost_deferral != this) return;
  outermost_deferral = nullptr;
  for (const auto& [level, message] : messages_) Log(level, message);
}

}  // namespace podreg

// Keeps the log's sink, which is a user's code and may block, from running under a lock.
#pragma once

#include <string>
#include <utility>
#include <vector>

#include "podreg/client/log.h"

namespace podreg::internal {

// While one lives, what its thread logs is kept. The thread's outermost passes it on as it ends,
// so declare it before the lock.
class DeferredLog {
 public:
  DeferredLog();
  DeferredLog(const DeferredLog&) = delete;
  DeferredLog& operator=(const DeferredLog&) = delete;
  ~DeferredLog();

 private:
  friend void podreg::Log(LogLevel level, std::string_view message);

  std::vector<std::pair<LogLevel, std::string>> messages_;
};

}  // namespace podreg::internal

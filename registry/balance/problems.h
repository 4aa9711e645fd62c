// A plan is made anew at each change, and what is wrong with it must not be logged each time.
#pragma once

#include <set>
#include <string>
#include <vector>

#include "client/base/strings.h"
#include "podreg/client/log.h"

namespace podreg::internal {

// Logs those of `problems` that are not in `reported`, which then holds the present ones.
inline void LogNewProblems(const std::string& service, const std::vector<std::string>& problems,
                           std::set<std::string>& reported) {
  const std::set<std::string> before = std::exchange(reported, {});
  for (const std::string& problem : problems) {
    if (reported.insert(problem).second && !before.contains(problem)) {
      Log(LogLevel::kWarning, Cat("service ", Quote(service), ": ", problem));
    }
  }
}

}  // namespace podreg::internal

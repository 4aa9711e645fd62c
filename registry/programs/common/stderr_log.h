// The programs' log. A stderr that nobody reads must stop neither the view nor the exit.
#pragma once

#include <memory>
#include <string>

namespace podreg::program {

// While it lives, the library's log goes to stderr from a thread of its own, each line after
// "NAME: ". Messages that would have to wait behind 1 MiB of others are dropped, and a line says
// how many. Its destructor waits for what is left, unless stderr takes nothing for a second.
class StderrLog {
 public:
  explicit StderrLog(std::string name);
  StderrLog(const StderrLog&) = delete;
  StderrLog& operator=(const StderrLog&) = delete;
  ~StderrLog();

 private:
  class Queue;
  const std::shared_ptr<Queue> queue_;
};

}  // namespace podreg::program

// Child processes that never outlive the thread that started them.
#pragma once

#include <sys/types.h>

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "test/support/sandbox.h"

namespace podreg::test {

using Argv = std::vector<std::string>;

struct ProcessOptions {
  std::map<std::string, std::string> env{};
  std::string input{};
};

// Runs in a process group of its own, which is killed when this is destroyed.
class Process {
 public:
  explicit Process(Argv argv, const ProcessOptions& options = {});
  Process(const Process&) = delete;
  Process& operator=(const Process&) = delete;
  ~Process();

  pid_t pid() const { return pid_; }
  void Signal(int number) const;
  bool Running();
  // The exit code, or 128 plus the signal.
  int Wait();

  // What it has written so far.
  std::string out() const { return ReadFile(files_ / "out"); }
  std::string err() const { return ReadFile(files_ / "err"); }
  // The complete lines of out().
  std::vector<std::string> lines() const;

  // Waits until stdout or stderr holds `text`.
  void AwaitOutput(const std::string& text);

 private:
  const TempDir files_;
  std::string name_;
  pid_t pid_;
  std::optional<int> exit_code_;
};

struct Outcome {
  int code;
  std::string out;
  std::string err;
};

Outcome Run(Argv argv, const ProcessOptions& options = {});

// Returns stdout, and throws unless it exits with 0.
std::string MustRun(Argv argv, const ProcessOptions& options = {});

// A program of this build, by its target's name.
std::string BuiltProgram(const std::string& name);

}  // namespace podreg::test

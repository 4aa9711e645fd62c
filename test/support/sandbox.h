// Keeps tests, demos and benchmarks away from the machine's own cluster and files.
// Everything in test/support throws std::runtime_error when it fails.
#pragma once

#include <chrono>
#include <functional>
#include <optional>
#include <string>
#include <string_view>

namespace podreg::test {

// Clears every variable that could lead to a real cluster or a proxy, and points HOME nowhere.
void IsolateEnvironment();

// The main function of a development program. It isolates the environment, prints an exception,
// and turns SIGINT and SIGTERM into one from the next Eventually, so that destructors clean up.
int RunTool(const std::function<int()>& body) noexcept;

void ThrowIfInterrupted();

// Sets or unsets a variable while it lives.
class ScopedEnv {
 public:
  ScopedEnv(std::string name, const std::optional<std::string>& value);
  ScopedEnv(const ScopedEnv&) = delete;
  ScopedEnv& operator=(const ScopedEnv&) = delete;
  ~ScopedEnv();

 private:
  std::string name_;
  std::optional<std::string> before_;
};

class TempDir {
 public:
  TempDir();
  TempDir(const TempDir&) = delete;
  TempDir& operator=(const TempDir&) = delete;
  ~TempDir();

  const std::string& path() const { return path_; }
  std::string operator/(std::string_view name) const { return path_ + "/" + std::string(name); }

  // Both replace the file in one step, and return its path.
  std::string Write(std::string_view name, std::string_view content) const;
  std::string WriteScript(std::string_view name, std::string_view shell) const;

 private:
  std::string path_;
};

std::string ReadFile(const std::string& path);

// A file of the repository.
std::string SourcePath(std::string_view relative);

// Below the range that outgoing connections use, so that it stays free while a server restarts.
int FreePort();

// Polls until `condition` holds. The timeout only ends a test that has failed.
bool Eventually(const std::function<bool()>& condition,
                std::chrono::seconds timeout = std::chrono::seconds(60));

// As Eventually, but throws with `what`.
void Await(std::string_view what, const std::function<bool()>& condition);

inline bool Contains(std::string_view text, std::string_view part) {
  return text.find(part) != std::string_view::npos;
}

// A number from /proc/PID/status, such as VmRSS (in KiB) or Threads.
long ProcessStatus(const std::string& field, const std::string& pid = "self");

}  // namespace podreg::test

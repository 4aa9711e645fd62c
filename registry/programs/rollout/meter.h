// The calls to one service, as podregd has counted them, from one moment to the next.
#pragma once

#include <map>
#include <optional>
#include <stop_token>
#include <string>
#include <vector>

#include "podreg/registry/registry.h"
#include "registry/programs/common/call_sheet.h"
#include "registry/remote/daemon_client.h"

namespace podreg::rollout {

using ByVersion = std::map<std::string, internal::Outcomes>;

inline constexpr Duration kPollInterval = std::chrono::seconds(1);

struct Reading {
  // Since the reading before, to targets that name no version.
  ByVersion calls{};
  // Of those, to targets that may not reach every version.
  ByVersion filtered{};
  // To targets that name a version.
  uint64_t pinned = 0;
  // As `calls`, over the last minutes; or, if there were none, for as long as podregd has
  // counted them.
  ByVersion earlier{};
  // A sentence for each replica whose callers are missing, or may not have the plan.
  std::vector<std::string> gaps{};
  // One of those that is of a replica which takes new clients, or empty.
  std::string worst_gap{};
};

// Counts each replica's calls once, as replicas come, go and restart. Not thread-safe.
class Differences {
 public:
  // The first has no calls. `elapsed` runs from that one.
  Reading Next(const program::CallSheet& sheet, Duration elapsed);

 private:
  // By instance.
  std::map<std::string, internal::CallCounts> last_;
  bool has_strangers_ = false;
};

// Not thread-safe.
class Meter {
 public:
  // For the service in the registry's home. The options must name a podregd.
  static absl::StatusOr<Meter> Open(Registry& registry, const RegistryOptions& options,
                                    const std::string& service);

  absl::StatusOr<Reading> Read(const std::stop_token& stop);

 private:
  Meter(internal::DaemonClient daemon, std::string path)
      : daemon_(std::move(daemon)), path_(std::move(path)) {}

  internal::DaemonClient daemon_;
  std::string path_;
  Differences differences_;
  std::optional<Deadline> began_;
};

// As in "2000 calls, 3 failed (0.15%)".
std::string Describe(const internal::Outcomes& outcomes);
// The failed part of the calls, from 0 to 1.
double FailedPart(const internal::Outcomes& outcomes);

}  // namespace podreg::rollout

// The event stream between podregd and a registry that reads through it. docs/podregd.md describes
// it.
#pragma once

#include <functional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "podreg/watcher/health.h"
#include "registry/format/live_entry.h"

namespace podreg::internal {

inline constexpr std::string_view kStreamProtocol = "1";
inline constexpr size_t kMaxStreamEventBytes = size_t{16} << 20U;
inline constexpr std::chrono::seconds kLongestHeartbeat{15};

inline constexpr std::string_view kReplayEvent = "event: replay\ndata: {}\n\n";
inline constexpr std::string_view kReplayedEvent = "event: replayed\ndata: {}\n\n";

// Services by their KeyName. None means all.
using KeyNames = std::set<std::string, std::less<>>;

// Which nodes a reader takes, or podregd has, whatever their service.
struct StreamScope {
  // For a reader, none means all that podregd has.
  std::vector<std::string> namespaces{};
  std::vector<Dialect> dialects{};
  bool include_not_ready = false;
  bool include_cordoned = false;
};

// As the parameters of a URL.
std::string ScopeQuery(const StreamScope& scope);

// `instance` tells one run of podregd from any other.
std::string HelloEvent(std::string_view instance);
std::string HealthEvent(const HealthReport& health);
// The service's nodes, of which there must be one, are all from one pod.
std::string NodesEvent(Action action, Dialect dialect, const Service& service);

// It lasts until its decoder reads the next.
struct StreamEvent {
  enum class Kind { kHello, kReplay, kReplayed, kHealth, kPut, kDelete };

  Kind kind;
  // Of kHello.
  std::string_view instance{};
  // Of kHealth. Never kStarting.
  const HealthReport* health = nullptr;
  // Of kPut and kDelete. There is at least one node, and they are distinct and sorted.
  EntrySite site{};
  const PackedRecord* record = nullptr;
};

// Not thread-safe.
class StreamDecoder {
 public:
  using Handler = std::function<absl::Status(const StreamEvent&)>;

  // Hands on each event that `bytes` completes, but for comments and kinds that it does not know.
  // After an error, call Restart.
  absl::Status Feed(std::string_view bytes, const Handler& handler);

  // Forgets an event that was cut short, and expects a hello.
  void Restart();

 private:
  absl::Status Decode(std::string_view text, const Handler& handler);
  absl::Status DecodeNodes(StreamEvent::Kind kind, std::string_view lines, const Handler& handler);

  std::string partial_;
  bool greeted_ = false;
  JsonParser parser_;
  RecordDecoder records_;
};

}  // namespace podreg::internal

// The labels, annotations and metadata that say where calls go.
#pragma once

#include <array>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "podreg/client/object.h"
#include "podreg/registry/plan.h"

namespace podreg::internal {

inline constexpr std::string_view kZoneLabel = "topology.kubernetes.io/zone";
inline constexpr std::string_view kPodCordon = "podreg/cordon";
// Followed by a service's key name.
inline constexpr std::string_view kEntryCordon = "cordon.podreg/";

// Those that mean something in a version's metadata.
inline constexpr std::array kTrafficKeys{
    "weight", "zone", "podreg.share", "podreg.retries", "podreg.retry-on", "podreg.eject"};

// The cordons on one pod, which must outlive this.
class Cordons {
 public:
  explicit Cordons(const Object& pod);

  // Why the entry under `key_name` is cordoned. Empty if it is not.
  std::string_view On(std::string_view key_name) const;

 private:
  std::string_view on_pod_;
  std::map<std::string_view, std::string_view> on_entries_;
};

struct VersionTraffic {
  double weight = 1;
  // In percent.
  std::optional<double> share{};
  CallPolicy policy{};
};

// A value that makes no sense counts as absent, and adds a sentence to `problems`.
VersionTraffic ReadTraffic(const Service& version, std::vector<std::string>& problems);
std::optional<double> ReadWeight(const Node& node, std::vector<std::string>& problems);

// Those sentences, for the version and for each node.
std::vector<std::string> TrafficProblems(const Service& version);

// Empty if nothing gives it.
const std::string& ZoneOf(const Service& version, const Node& node);

// Takes "(KEY=VALUE,...)" off the end of `text`, and gives the pairs; none unless it ends in ')'.
absl::StatusOr<Metadata> TakePairs(std::string_view& text);

}  // namespace podreg::internal

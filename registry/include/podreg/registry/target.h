// What a caller dials: a service, and which of its nodes. Plain values and pure functions.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "podreg/registry/snapshot.h"

namespace podreg {

// An empty part matches everything.
struct Filter {
  std::string version{};
  std::string namespace_name{};
  // Each pair must be in the node's metadata or, if the node lacks the key, in the version's
  // metadata as its own pod states it. "port" also matches the number in its address.
  Metadata metadata{};

  // Adds KEY=VALUE as a target spells it: "version" and "namespace" are those, and any other key
  // is metadata. InvalidArgument if the key has another value already, or one of those two has
  // none.
  absl::Status Add(const std::string& key, const std::string& value);

  // For what one pod states, as in a Result. Select is for a snapshot.
  bool Matches(const Service& service, const Node& node) const;

  bool operator==(const Filter&) const = default;
};

struct Target {
  std::string service{};
  Filter filter{};

  bool operator==(const Target&) const = default;
};

// Reads "NAME", "NAME@VERSION" or "NAME(KEY=VALUE,...)". Text with an '@' is split at the last one,
// so "a@b@" is every version of the service "a@b". Otherwise only a final ')' makes a filter: a
// name may hold any other punctuation. The result has the pairs of `filter` too. InvalidArgument
// names the fault.
absl::StatusOr<Target> ParseTarget(std::string_view text, Filter filter = {});

// For a place that takes a name, where '@' is part of it: only a final ')' makes it a target.
absl::StatusOr<Target> ParseNameOrTarget(std::string_view text, Filter filter = {});

// The versions that have a matching node, each with those nodes alone, and with the metadata and
// endpoints of the first of their pods. A node is matched against what its own pod states.
std::vector<Service> Select(const Snapshot& snapshot, const Filter& filter);

}  // namespace podreg

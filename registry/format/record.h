// What an annotation holds.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "podreg/registry/service.h"

namespace podreg::internal {

// go-micro describes messages to a depth of 3.
inline constexpr size_t kMaxValueDepth = 32;

// What an announcement adds to its entry: the fence.
struct Stamp {
  int64_t restarts = 0;
  std::string owner{};
  // The pod's digest of container ids, in hex. Empty if it had none, and in what 0.1 wrote.
  std::string containers{};
  // How many of them had stopped, and were yet to restart.
  int stopped = 0;
};

// What a node's host was, before a writer put the pod's IP in its place.
enum class Wildcard : char { kNone = '-', kFirstIp = '*', kIpv4 = '4' };

struct Record {
  Service service{};
  std::optional<Stamp> stamp{};
  // One for each node, or none at all.
  std::vector<Wildcard> wildcards{};
};

}  // namespace podreg::internal

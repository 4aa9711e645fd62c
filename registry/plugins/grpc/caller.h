// Who asks for a name, and what the name then means.
#pragma once

#include <compare>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "podreg/grpc/xds_server.h"
#include "podreg/registry/target.h"

namespace podreg::xds {
class Node;
}  // namespace podreg::xds

namespace podreg::internal {

struct Zone {
  // It may be empty.
  std::string name{};
  // Whether it is for the server to find, as the caller is on another machine and states none.
  bool is_found = false;

  auto operator<=>(const Zone&) const = default;
};

struct Caller {
  // It chooses what a bare name means, and grants nothing. It may be empty.
  std::string namespace_name{};
  Zone zone{};
  // As RemoteHostOf gives it.
  std::string host{};
  bool is_awaited = false;

  // In this process, on this machine's loopback address, or behind a port-forward.
  bool is_local() const { return host.empty(); }
  // With what the server has found, wherever this states nothing.
  Caller CompletedBy(const XdsCaller::Identity& found) const;

  bool operator==(const Caller&) const = default;
};

// In its bootstrap. It may be empty.
std::string NamespaceStatedBy(const xds::Node& node);

// From gRPC's spelling to that of PeerOf.
std::string PlainPeer(std::string_view peer);

// A name as one caller means it. Callers that mean the same have equal ones.
struct Dialled {
  std::string name{};
  // As in NamespaceScope. Empty if the name has a namespace of its own.
  std::string home{};
  // Whether the server may read a further namespace for it.
  bool may_roam = false;

  auto operator<=>(const Dialled&) const = default;
};

// A server that `reads_others` does so only for local callers, as it uses its own rights.
Dialled AsDialledBy(const Caller& caller, const std::string& name, const NamespaceScope& scope,
                    bool reads_others);

// InvalidArgument if it cannot be served.
absl::StatusOr<Target> TargetOf(const Dialled& dialled, const NamespaceScope& scope);

}  // namespace podreg::internal

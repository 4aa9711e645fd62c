// The nodes of a target, sorted into the plan's classes and kept up to date one node at a time.
#pragma once

#include <functional>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "absl/container/btree_map.h"
#include "absl/container/inlined_vector.h"
#include "absl/status/statusor.h"
#include "registry/balance/fleet.h"

namespace podreg::internal {

// Nodes with equal keys count as one: that with the lowest RankOf.
struct NodeKey {
  std::string host{};
  uint16_t port = 0;
  std::string id{};

  auto operator<=>(const NodeKey&) const = default;
};

// The node's IP address in its canonical spelling, and its port. InvalidArgument if it has none.
absl::StatusOr<NodeKey> IpKeyOf(std::string_view id, std::string_view address);

// A live node comes first, and then a TCP port and one for gRPC, as a Service can have several
// ports that lead to one number. It points into the claim's entry.
struct Rank {
  Standing standing;
  bool other_transport;
  bool not_grpc;
  std::string_view version;
  std::string_view id;

  auto operator<=>(const Rank&) const = default;
};

Rank RankOf(Standing standing, const Claim& claim);

// It logs a value that makes no sense when it first meets it. Not thread-safe.
class NodeClasses {
 public:
  struct Member {
    // By rank.
    absl::InlinedVector<std::pair<Standing, Claim>, 1> claims;
    // The first of those, and its class. Unset only within MoveTo.
    Claim counted;
    Fleet::Classes::iterator in;
    bool ejected = false;
    std::vector<std::string> problems;
  };
  using Members = absl::btree_map<NodeKey, Member>;

  // A node for which it gives an error is left out.
  using KeyOf = std::function<absl::StatusOr<NodeKey>(const Claim&)>;
  // Called when a node comes, goes, or changes its claim or its class. Null is no class.
  using OnMove = std::function<void(const NodeKey& key, const Claim& claim, const NodeClass* from,
                                    const NodeClass* to)>;

  // `admits` is a further filter, and may be empty.
  NodeClasses(Target target, std::function<bool(const Claim&)> admits, KeyOf key_of,
              OnMove on_move = {})
      : fleet_(std::move(target)),
        admits_(std::move(admits)),
        key_of_(std::move(key_of)),
        on_move_(std::move(on_move)) {}

  // Returns whether the plan may have changed. With a built-in backend, it takes time in proportion
  // to the nodes that did.
  bool MoveTo(const Snapshot& snapshot);
  // The key must be a member's.
  void SetEjected(const NodeKey& key, bool ejected);

  const Fleet& fleet() const { return fleet_; }
  const Members& members() const { return members_; }
  // That of the last MoveTo, narrowed to the target's namespace.
  const Snapshot& snapshot() const { return snapshot_; }

 private:
  // Adds the members that the new policy or time puts into another class.
  void FollowPolicy(std::vector<NodeKey>& touched);
  void Note(const Claim& claim, Standing standing, bool added, std::vector<NodeKey>& touched);
  void Recount(Members::iterator member);
  void CountProblem(const std::string& problem, int change);
  void ForgetSolvedProblems();

  Fleet fleet_;
  const std::function<bool(const Claim&)> admits_;
  const KeyOf key_of_;
  const OnMove on_move_;
  Snapshot snapshot_;
  Members members_;
  std::set<NodeKey> warming_;
  // How many nodes have each.
  std::map<std::string, int> problems_;
  std::vector<std::string> solved_;
};

}  // namespace podreg::internal

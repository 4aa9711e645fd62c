// A service's state, and the pure functions that say which nodes it has.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <span>
#include <string>

#include "absl/functional/function_ref.h"
#include "client/base/chunked_list.h"
#include "podreg/registry/target.h"
#include "registry/format/directions.h"
#include "registry/format/entry.h"

namespace podreg::internal {

// All that is known of one name in one namespace. Immutable; it shares what did not change with the
// state before it.
struct ServiceState {
  std::string namespace_name;
  std::string name;
  // A later state has a larger one. The states that one event or list made have the same.
  uint64_t revision;
  // Those of every entry, live or not, by version, id, pod and dialect.
  ChunkedList<Claim> claims{};
  // Null if the policies have not been read, and in a state with no claim.
  PolicyPtr policy{};
  // UnixNow() when it was made. Its plans take that for the present.
  uint32_t time = 0;
};

using StatePtr = std::shared_ptr<const ServiceState>;

uint64_t NextRevision();

// What follows `state` when its last entry goes.
StatePtr Emptied(const ServiceState& state, uint64_t revision);

// What follows it under `policy`, at the present time.
StatePtr Restamped(const ServiceState& state, PolicyPtr policy);

// A lookup sees the live nodes. A plan sees all but those that are gone, and more of each.
enum class Reach : uint8_t { kLookup, kPlan };

// Which entries a reader takes for live.
struct Liveness {
  bool include_not_ready = false;
  bool include_cordoned = false;
  // If there are any, only entries of these dialects. They must outlive this.
  std::span<const Dialect> dialects{};
  Reach reach = Reach::kLookup;

  bool Admits(const Entry& entry) const;
  // kGone for one that is out of its reach.
  Standing StandingOf(const Entry& entry) const;
  // Whether it sees the same of both, beside what LookAlike compares.
  bool RanksAlike(const Entry& a, const Entry& b) const;

  Liveness With(Reach wanted) const {
    return {include_not_ready, include_cordoned, dialects, wanted};
  }
};

// Each node is matched against what its own pod states.
bool Matches(const Filter& filter, const Claim& claim);

// The claims to one node that readers see. They point into their states; null is no node.
struct NodeChange {
  const Claim* before = nullptr;
  const Claim* after = nullptr;

  // A delete carries the node's last live value.
  const Claim& subject() const { return after != nullptr ? *after : *before; }
  Action action() const {
    if (before == nullptr) return Action::kCreate;
    return after != nullptr ? Action::kUpdate : Action::kDelete;
  }
};

// Visits the nodes that a reader can tell apart between two states of one service, by version and
// id. Null is a state with no entry. It passes over what the two share.
void ForEachChange(const ServiceState* before, const ServiceState* after, const Liveness& liveness,
                   absl::FunctionRef<void(NodeChange)> visit);

// Visits the claim that readers see of each node, by version and id.
void ForEachLiveNode(const ServiceState& state, const Liveness& liveness,
                     absl::FunctionRef<void(const Claim&)> visit);

// By name, for the states that have a live node.
std::map<std::string, size_t> CountLiveNodes(std::span<const StatePtr> states,
                                             const Liveness& liveness);

// Visits every entry, live or not. They must be whole, which those from podregd's stream are not.
void ForEachEntry(const ServiceState& state, absl::FunctionRef<void(const EntryPtr&)> visit);

// The claim that readers see of the node that `claim` is to. Null if they see none.
const Claim* WinnerAgainst(const Claim& claim, const ServiceState& state, const Liveness& liveness);

// A live claim that this winner hides, from another pod and with another address. Null if none.
const Claim* HiddenBy(const Claim& winner, const ServiceState& state, const Liveness& liveness);

// Makes the next state of one service. Not thread-safe.
class StateEditor {
 public:
  // `base` may be null.
  StateEditor(std::string_view namespace_name, std::string_view name, const ServiceState* base);

  // Returns whether one of its nodes has another claim too.
  bool Add(const EntryPtr& entry);
  // It must have been added, and be whole.
  void Remove(const EntryPtr& entry);
  // For a source that has one claim to each node in each dialect. Returns whether there was one.
  bool RemoveNode(std::string_view version, std::string_view id, Dialect dialect);

  bool empty() const { return claims_.empty(); }

  // After the first, the editor goes on; after the second, it is done.
  StatePtr Share(uint64_t revision, PolicyPtr policy);
  StatePtr Finish(uint64_t revision, PolicyPtr policy);

 private:
  std::string namespace_name_;
  std::string name_;
  EditableList<Claim> claims_;
};

}  // namespace podreg::internal

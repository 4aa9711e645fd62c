// Every pod's claims to the nodes of one service, and which of them readers see.
#pragma once

#include <array>
#include <set>
#include <string>
#include <tuple>

#include "absl/container/btree_set.h"
#include "podreg/registry/snapshot.h"
#include "registry/read/node_change.h"

namespace podreg::internal {

// Claims with equal keys are to the same node.
inline auto NodeOf(const Claim& claim, bool by_namespace) {
  return std::tuple(claim.entry->version(), claim.node->id(),
                    by_namespace ? claim.entry->namespace_name() : "");
}

// Of the claims to one node, that of the lowest namespace, pod and dialect wins. Not thread-safe.
class ServiceClaims {
 public:
  bool empty() const { return claims_.empty(); }

  // One may be empty; otherwise both are of one pod, and to one node. Returns what happened to the
  // node's winner over all namespaces, and then within its own. Neither side is set if a lower
  // claim hides this one.
  std::array<NodeChange, 2> Replace(const Claim& before, const Claim& after);

  template <typename Visit>
  void ForEachWinner(bool by_namespace, Visit visit) const {
    const Claim* last = nullptr;
    for (const Claim& claim : claims_) {
      if (last == nullptr || NodeOf(*last, by_namespace) != NodeOf(claim, by_namespace))
        visit(claim);
      last = &claim;
    }
  }

  std::vector<Service> Versions() const;
  Snapshot MakeSnapshot() const;

 private:
  struct Order {
    bool operator()(const Claim& a, const Claim& b) const;
  };
  using Claims = absl::btree_set<Claim, Order>;

  void ReportIfHiding(const Claim& winner, const Claim& hidden);

  Claims claims_;
  // The versions and ids of the nodes whose pods were reported to disagree.
  std::set<std::pair<std::string, std::string>> reported_;
};

}  // namespace podreg::internal

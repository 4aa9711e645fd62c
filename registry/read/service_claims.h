// Every pod's claims to the nodes of one service, and which of them readers see.
#pragma once

#include <array>
#include <memory>
#include <set>
#include <string>

#include "registry/read/node_change.h"

namespace podreg::internal {

// Of the claims to one node, that of the lowest namespace, pod and dialect wins. Not thread-safe.
class ServiceClaims {
 public:
  bool empty() const { return claims_.empty(); }
  // Of the winners over all namespaces.
  size_t node_count() const { return node_count_; }

  // One may be empty; otherwise both are of one pod, and to one node. Returns what happened to the
  // node's winner over all namespaces, and then within its own. Neither side is set if a lower
  // claim hides this one.
  std::array<NodeChange, 2> Replace(const Claim& before, const Claim& after);

  template <typename Visit>
  void ForEachWinner(bool by_namespace, Visit visit) const {
    internal::ForEachWinner(claims_, by_namespace, visit);
  }

  // As they are now, for any thread to read with no lock.
  std::shared_ptr<const Claims> Share() { return std::make_shared<const Claims>(claims_.Share()); }

 private:
  void ReportIfHiding(const Claim& winner, const Claim& hidden);

  EditableList<Claim> claims_;
  size_t node_count_ = 0;
  // The versions and ids of the nodes whose pods were reported to disagree.
  std::set<std::pair<std::string, std::string>> reported_;
};

}  // namespace podreg::internal

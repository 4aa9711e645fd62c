// Every pod's claims to the nodes of one service, at one moment.
#pragma once

#include <string_view>
#include <tuple>
#include <vector>

#include "client/base/chunked_list.h"
#include "registry/api/snapshot_control.h"
#include "registry/format/live_entry.h"

namespace podreg::internal {

// One pod's statement of one node. Without an entry, it stands for no node.
struct Claim {
  LiveEntryPtr entry{};
  const EntryNode* node = nullptr;

  explicit operator bool() const { return entry != nullptr; }
  bool operator==(const Claim&) const = default;
};

// Claims with equal keys are to the same node.
inline auto NodeOf(const Claim& claim, bool by_namespace) {
  return std::tuple(claim.entry->version(), claim.node->id(),
                    by_namespace ? claim.entry->namespace_name() : "");
}

// The order of a list of claims. Of those to one node, the first wins.
bool Precedes(const Claim& a, const Claim& b);

template <typename List, typename Visit>
void ForEachWinner(const List& claims, bool by_namespace, Visit visit) {
  const Claim* last = nullptr;
  for (const Claim& claim : claims) {
    if (last == nullptr || NodeOf(*last, by_namespace) != NodeOf(claim, by_namespace)) visit(claim);
    last = &claim;
  }
}

// Immutable.
class Claims final : public SnapshotSource {
 public:
  struct Difference {
    Claim before;
    Claim after;
  };

  Claims() = default;
  explicit Claims(ChunkedList<Claim> list) : list_(std::move(list)) {}

  std::vector<Service> Versions() const override;
  std::map<std::string, std::vector<Service>> VersionsByNamespace() const override;

  // The nodes that have another winner than in `older`: within a namespace, or over all if it is
  // empty. It does not look at the claims that the two share.
  std::vector<Difference> Since(const Claims& older, std::string_view namespace_name) const;

 private:
  Claim WinnerAgainst(const Claim& claim, std::string_view namespace_name) const;

  ChunkedList<Claim> list_;
};

}  // namespace podreg::internal

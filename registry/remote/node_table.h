// What a stream's puts and deletes add up to. A stream speaks of nodes and an index takes entries,
// so this puts each pod's nodes together again.
#pragma once

#include <string>
#include <string_view>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "registry/read/node_change.h"
#include "registry/remote/protocol.h"

namespace podreg::internal {

// A node is told from others by its name, version, id, namespace and dialect. Not thread-safe.
class NodeTable {
 public:
  // Applies a put or a delete, and returns the changes for NodeIndex::Apply. Of an entry that
  // `older` has too, it keeps that copy.
  EntryChanges Apply(const StreamEvent& event, LiveEntryFactory& factory,
                     const NodeTable* older = nullptr);

  // What turns the entries of `older` into these, for one name, or for all if it is empty.
  EntryChanges Since(const NodeTable& older, std::string_view name) const;

  size_t node_count() const { return node_count_; }

 private:
  // Entries are equal if they differ only in their nodes.
  struct HeadHash {
    size_t operator()(const LiveEntryPtr& entry) const;
  };
  struct SameHead {
    bool operator()(const LiveEntryPtr& a, const LiveEntryPtr& b) const;
  };

  // Its text is that of the entry that has the node.
  using NodeKey = std::tuple<Dialect, std::string_view, std::string_view, std::string_view>;

  struct ServiceEntries {
    absl::flat_hash_set<LiveEntryPtr, HeadHash, SameHead> entries;
    absl::flat_hash_map<NodeKey, LiveEntryPtr> owners;
  };

  // The entry with the head of `entry`. Null if there is none.
  LiveEntryPtr Counterpart(const LiveEntryPtr& entry) const;
  void Replace(const EntryChange& change, ServiceEntries& service);

  absl::flat_hash_map<std::string, ServiceEntries> services_;
  size_t node_count_ = 0;
};

}  // namespace podreg::internal

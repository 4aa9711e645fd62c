#include "registry/format/claims.h"

#include <algorithm>

namespace podreg::internal {
namespace {

// Takes winners in the order of their versions and ids.
class VersionBuilder {
 public:
  void Add(const Claim& claim) {
    const LiveEntry& entry = *claim.entry;
    if (versions_.empty() || versions_.back().lowest->version() != entry.version()) {
      versions_.push_back({.lowest = &entry});
    }
    Version& version = versions_.back();
    if (entry.origin() < version.lowest->origin()) version.lowest = &entry;
    version.nodes.push_back(entry.ToNode(*claim.node));
  }

  std::vector<Service> Take() {
    std::vector<Service> services;
    services.reserve(versions_.size());
    for (Version& version : versions_) {
      services.emplace_back(version.lowest->ToService()).nodes = std::move(version.nodes);
    }
    return services;
  }

 private:
  struct Version {
    const LiveEntry* lowest;
    std::vector<Node> nodes{};
  };

  std::vector<Version> versions_;
};

// The claims that only one of the lists has, in order.
std::vector<const Claim*> InOnlyOne(const ChunkedList<Claim>& a, const ChunkedList<Claim>& b) {
  std::vector<const Claim*> found;
  auto left = a.begin();
  auto right = b.begin();
  while (left != a.end() || right != b.end()) {
    const bool both = left != a.end() && right != b.end();
    if (both && *left.chunk == *right.chunk && left.index == right.index) {
      left = {left.chunk + 1, 0};
      right = {right.chunk + 1, 0};
    } else if (both && *left == *right) {
      ++left;
      ++right;
    } else {
      const bool left_first = both ? Precedes(*left, *right) : left != a.end();
      found.push_back(left_first ? &*left++ : &*right++);
    }
  }
  return found;
}

}  // namespace

bool Precedes(const Claim& a, const Claim& b) {
  const auto order =
      std::pair(a.entry->version(), a.node->id()) <=> std::pair(b.entry->version(), b.node->id());
  return order == 0 ? a.entry->origin() < b.entry->origin() : order < 0;
}

std::vector<Service> Claims::Versions() const {
  VersionBuilder builder;
  ForEachWinner(list_, false, [&](const Claim& claim) { builder.Add(claim); });
  return builder.Take();
}

std::map<std::string, std::vector<Service>> Claims::VersionsByNamespace() const {
  const auto differ = [](const Claim& a, const Claim& b) {
    return a.entry->namespace_name() != b.entry->namespace_name();
  };
  if (std::ranges::adjacent_find(list_, differ) == list_.end()) return {};
  std::map<std::string_view, VersionBuilder> builders;
  ForEachWinner(list_, true,
                [&](const Claim& claim) { builders[claim.entry->namespace_name()].Add(claim); });
  std::map<std::string, std::vector<Service>> by_namespace;
  for (auto& [name, builder] : builders) by_namespace.emplace(name, builder.Take());
  return by_namespace;
}

std::vector<Claims::Difference> Claims::Since(const Claims& older,
                                              std::string_view namespace_name) const {
  std::vector<Difference> differences;
  const Claim* last = nullptr;
  for (const Claim* claim : InOnlyOne(older.list_, list_)) {
    if (last != nullptr && NodeOf(*last, false) == NodeOf(*claim, false)) continue;
    last = claim;
    Difference node{older.WinnerAgainst(*claim, namespace_name),
                    WinnerAgainst(*claim, namespace_name)};
    if (node.before != node.after) differences.push_back(std::move(node));
  }
  return differences;
}

Claim Claims::WinnerAgainst(const Claim& claim, std::string_view namespace_name) const {
  const bool by_namespace = !namespace_name.empty();
  const std::tuple wanted(claim.entry->version(), claim.node->id(), namespace_name);
  const auto first = list_.PartitionPoint(
      [&](const Claim& other) { return NodeOf(other, by_namespace) < wanted; });
  return first != list_.end() && NodeOf(*first, by_namespace) == wanted ? *first : Claim();
}

}  // namespace podreg::internal

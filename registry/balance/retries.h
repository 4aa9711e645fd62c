// Where a call turns when it has not got through.
#pragma once

#include <algorithm>
#include <span>
#include <vector>

#include "registry/balance/candidates.h"

namespace podreg::internal {

inline CandidateList Without(const CandidateList& all, std::span<const Node> tried) {
  std::vector<uint64_t> hashes;
  for (const Node& node : tried) hashes.push_back(HashForRank(node.id));
  const auto was_tried = [&](const Candidate& candidate) {
    return std::ranges::find(hashes, candidate.hash) != hashes.end() &&
           std::ranges::any_of(tried, [&](const Node& node) {
             return node.id == candidate.tracked->node.id &&
                    node.address == candidate.tracked->node.address;
           });
  };
  CandidateList rest;
  for (const CandidateList::Row& row : all.rows()) {
    ChunkedList<Candidate>::Chunk candidates = row.candidates;
    if (std::ranges::any_of(*candidates, was_tried)) {
      auto untried = std::make_shared<std::vector<Candidate>>(*candidates);
      std::erase_if(*untried, was_tried);
      candidates = std::move(untried);
    }
    if (!candidates->empty()) rest.Append(std::move(candidates), row.weight);
  }
  return rest;
}

// The first of these that has an untried node: the groups that were tried, in any zone; the base;
// the other groups that have a part; those that have none. Each has only those nodes.
inline std::vector<CandidateGroup> GroupsForRetry(const PickTable& table,
                                                  std::span<const Node> tried) {
  std::array<std::vector<CandidateGroup>, 4> choices;
  for (const auto* groups : {&table.groups, &table.waiting}) {
    for (const CandidateGroup& group : *groups) {
      CandidateList near = Without(group.active, tried);
      CandidateList far = Without(group.standing_by, tried);
      if (near.empty() && far.empty()) continue;
      size_t order = group.share > 0 ? 2 : 3;
      if (group.is_base) order = 1;
      if (near.size() + far.size() < group.active.size() + group.standing_by.size()) order = 0;
      choices.at(order).push_back({.share = group.share > 0 ? group.share : 1,
                                   .active = std::move(near.empty() ? far : near)});
    }
  }
  auto* const first = std::ranges::find_if(choices, [](const auto& one) { return !one.empty(); });
  return first == choices.end() ? std::vector<CandidateGroup>() : std::move(*first);
}

}  // namespace podreg::internal

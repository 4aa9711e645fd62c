#include "registry/balance/snapshot_follower.h"

namespace podreg::internal {
namespace {

Standings::VersionKey VersionOf(const Claim& claim) {
  return {std::string(claim.entry->version()), 0};
}

}  // namespace

bool SnapshotFollower::ByOrigin::operator()(const Claim& a, const Claim& b) const {
  return std::pair(a.entry->origin(), a.node->id()) < std::pair(b.entry->origin(), b.node->id());
}

size_t SnapshotFollower::MoveTo(const Snapshot& snapshot) {
  auto claims = std::static_pointer_cast<const Claims>(SnapshotControl::SourceOf(snapshot));
  if (!claims || !claims_) {
    standings_.Clear();
    winners_.clear();
    claims_ = std::make_shared<const Claims>();
  }
  const size_t touched = claims ? ApplyDifference(*claims) : ReplaceAll(snapshot);
  claims_ = std::move(claims);
  standings_.ForgetRemoved();
  return touched;
}

size_t SnapshotFollower::ReplaceAll(const Snapshot& snapshot) {
  size_t nodes = 0;
  for (size_t index = 0; index < snapshot.size(); ++index) {
    const Service& service = snapshot[index];
    const Standings::VersionKey key(service.version, index);
    standings_.SetVersion(key,
                          {service.name, service.version, service.metadata, service.endpoints});
    for (const Node& node : service.nodes) standings_.Add(key, node);
    nodes += service.nodes.size();
  }
  return nodes;
}

size_t SnapshotFollower::ApplyDifference(const Claims& claims) {
  const std::vector<Claims::Difference> differences = claims.Since(*claims_, namespace_name_);
  // Whether all of its nodes are added by now.
  std::map<std::string, bool> touched;
  for (const auto& [before, after] : differences) {
    const std::string version((after ? after : before).entry->version());
    touched[version] = false;
    if (before) {
      Remove(before);
      winners_[version].erase(before);
    }
    if (after) winners_[version].insert(after);
  }
  for (auto& [version, complete] : touched) complete = UpdateVersion(version);
  for (const auto& [before, after] : differences) {
    if (after && !touched.at(VersionOf(after).first)) Add(after);
  }
  return differences.size();
}

bool SnapshotFollower::UpdateVersion(const std::string& version) {
  const auto& winners = winners_.at(version);
  if (winners.empty()) {
    standings_.RemoveVersion({version, 0});
    winners_.erase(version);
    return true;
  }
  if (!standings_.SetVersion({version, 0}, winners.begin()->entry->ToService())) return false;
  for (const Claim& claim : winners) {
    Remove(claim);
    Add(claim);
  }
  return true;
}

void SnapshotFollower::Add(const Claim& claim) {
  standings_.Add(VersionOf(claim), claim.entry->ToNode(*claim.node));
}

void SnapshotFollower::Remove(const Claim& claim) {
  standings_.Remove(VersionOf(claim), Standings::NodeKey(claim.node->id(), claim.node->address()));
}

}  // namespace podreg::internal

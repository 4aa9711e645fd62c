#include "registry/balance/fleet.h"

#include "client/base/host_port.h"
#include "registry/state/snapshot_control.h"

namespace podreg::internal {
namespace {

uint32_t CreationIn(const NodeClass& of, const Entry& entry) {
  return of.share.percent || of.share.stands_by ? entry.facts.created : 0;
}

uint32_t PortNumberOf(const Claim& claim) {
  return SplitAddress(claim.node->address()).value_or(HostPort()).number;
}

void CountDown(uint32_t key, absl::btree_map<uint32_t, size_t>& counts) {
  const auto found = counts.find(key);
  if (--found->second == 0) counts.erase(found);
}

}  // namespace

void Fleet::Follow(const Snapshot& snapshot) {
  const ServiceState* state = SnapshotControl::StateOf(snapshot);
  policy_ = state != nullptr && state->policy ? state->policy : NoPolicy();
  if (state != nullptr) time_ = state->time;
}

NodeClass Fleet::ClassOf(const Claim& claim, Standing standing, bool ejected,
                         std::vector<std::string>& problems) const {
  const std::string& wanted = policy_->port;
  const auto is_wanted = [&](const char* key) {
    return claim.entry->FindMetadata(*claim.node, key) == wanted;
  };
  const bool has_policy_port = !wanted.empty() && (is_wanted("port") || is_wanted("protocol") ||
                                                   PortNumber(claim.node->address()) == wanted);
  return {ReadTraffic(claim, problems),
          claim.entry,
          PortOf(*claim.entry, *claim.node),
          standing,
          ejected,
          has_policy_port,
          WarmthOf(claim)};
}

void Fleet::CountInService(const Claim& claim, Standing standing, int change) {
  std::vector<std::string> ignored;
  const size_t kind = ReadTraffic(claim, ignored).share.at_zero() ? 1 : 0;
  const auto version = versions_.try_emplace(claim.entry->version).first;
  Census& census = version->second;
  census.all.at(kind) += change;
  if (standing == Standing::kLive) census.live.at(kind) += change;
  if (standing == Standing::kSilent) census.silent.at(kind) += change;
  if (census.all[0] + census.all[1] == 0) versions_.erase(version);
}

Fleet::Classes::iterator Fleet::Add(const NodeClass& of, const Claim& claim) {
  const auto in = classes_.try_emplace(of).first;
  ++in->second.count;
  ++in->second.by_creation[CreationIn(of, *claim.entry)];
  ++in->second.by_port[PortNumberOf(claim)];
  return in;
}

void Fleet::Remove(Classes::iterator from, const Claim& claim) {
  ClassTally& tally = from->second;
  CountDown(CreationIn(from->first, *claim.entry), tally.by_creation);
  CountDown(PortNumberOf(claim), tally.by_port);
  if (--tally.count == 0) classes_.erase(from);
}

Share Fleet::ShareOf(std::string_view version, const Share& own) const {
  return ShareUnder(*policy_, PromotedHasPod(), version, own);
}

ServiceSums Fleet::Sums() const {
  // By whether they are at 0 under the policy.
  Census sum;
  const std::string& named = target_.filter.version;
  bool all_are_aborted = true;
  for (const auto& [version, census] : versions_) {
    const bool counts = named.empty() || named == version;
    all_are_aborted = all_are_aborted && (!counts || policy_->aborted.contains(version));
    for (const size_t own : {0U, 1U}) {
      const size_t kind =
          ShareOf(version, own == 1 ? Share{.percent = 0} : Share()).at_zero() ? 1 : 0;
      if (counts) sum.all.at(kind) += census.all.at(own);
      sum.live.at(kind) += census.live.at(own);
      sum.silent.at(kind) += census.silent.at(own);
    }
  }
  // Pods that cannot take the calls in any case, as they crash or are at 0, have no say.
  const size_t deciding = sum.live[0] + sum.silent[0] > 0 ? 0 : 1;
  return {.has_live_node = sum.live[0] + sum.live[1] > 0,
          .all_pods_are_at_zero = sum.all[0] == 0,
          .all_pods_are_aborted = all_are_aborted,
          .is_mostly_silent = sum.silent.at(deciding) >= 3 * sum.live.at(deciding),
          .promoted_has_pod = PromotedHasPod()};
}

Policy::Names Fleet::Versions() const {
  Policy::Names names;
  for (const auto& [version, census] : versions_) names.insert(version);
  return names;
}

}  // namespace podreg::internal

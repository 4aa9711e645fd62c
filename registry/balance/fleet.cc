#include "registry/balance/fleet.h"

#include "client/base/host_port.h"

namespace podreg::internal {
namespace {

uint32_t CreationIn(const NodeClass& of, const Entry& entry) {
  return of.share || of.share_is_unreadable ? entry.facts.created : 0;
}

uint32_t PortNumberOf(const Claim& claim) {
  return SplitAddress(claim.node->address()).value_or(HostPort()).number;
}

void CountDown(uint32_t key, absl::btree_map<uint32_t, size_t>& counts) {
  const auto found = counts.find(key);
  if (--found->second == 0) counts.erase(found);
}

}  // namespace

void Fleet::CountInService(const Claim& claim, Standing standing, int change) {
  std::vector<std::string> ignored;
  const bool at_zero = ReadTraffic(claim, ignored).share == 0.0;
  const std::string& named = target_.filter.version;
  if (!at_zero && (named.empty() || named == claim.entry->version)) above_zero_ += change;
  if (standing == Standing::kLive) live_.at(at_zero ? 1 : 0) += change;
  if (standing == Standing::kSilent) silent_.at(at_zero ? 1 : 0) += change;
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

// Pods that cannot take the calls in any case, as they crash or are at 0, have no say.
bool Fleet::is_mostly_silent() const {
  const size_t kind = live_[0] + silent_[0] > 0 ? 0 : 1;
  return silent_.at(kind) >= 3 * live_.at(kind);
}

}  // namespace podreg::internal

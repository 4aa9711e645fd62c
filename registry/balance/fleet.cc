#include "registry/balance/fleet.h"

namespace podreg::internal {
namespace {

uint32_t CreationIn(const NodeClass& of, const Entry& entry) {
  return of.share || of.share_is_unreadable ? entry.facts.created : 0;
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

Fleet::Classes::iterator Fleet::Add(const NodeClass& node) {
  const auto in = classes_.try_emplace(node).first;
  ++in->second.count;
  ++in->second.by_creation[CreationIn(node, *node.entry)];
  return in;
}

void Fleet::Remove(Classes::iterator from, const Entry& entry) {
  ClassTally& tally = from->second;
  const auto alike = tally.by_creation.find(CreationIn(from->first, entry));
  if (--alike->second == 0) tally.by_creation.erase(alike);
  if (--tally.count == 0) classes_.erase(from);
}

// Pods that cannot take the calls in any case, as they crash or are at 0, have no say.
bool Fleet::is_mostly_silent() const {
  const size_t kind = live_[0] + silent_[0] > 0 ? 0 : 1;
  return silent_.at(kind) >= 3 * live_.at(kind);
}

}  // namespace podreg::internal

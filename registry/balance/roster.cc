#include "registry/balance/roster.h"

#include <algorithm>

#include "absl/strings/numbers.h"
#include "client/base/deferred_log.h"
#include "client/base/hash.h"
#include "client/base/status.h"

namespace podreg::internal {
namespace {

const std::string* Lookup(const Metadata& metadata, const std::string& key) {
  const auto found = metadata.find(key);
  return found == metadata.end() ? nullptr : &found->second;
}

bool Matches(const Service& service, const SelectorOptions& options) {
  return (options.version.empty() || service.version == options.version) &&
         (options.endpoint.empty() ||
          std::ranges::count(service.endpoints, options.endpoint, &Endpoint::name) > 0);
}

bool Matches(const Service& service, const Node& node, const Metadata& wanted) {
  return std::ranges::all_of(wanted, [&](const auto& pair) {
    const std::string* value = Lookup(node.metadata, pair.first);
    if (value == nullptr) value = Lookup(service.metadata, pair.first);
    return value != nullptr && *value == pair.second;
  });
}

double WeightOf(const Candidate& candidate) {
  constexpr double kDefault = 1;
  constexpr double kHeaviest = 1e6;
  const std::string* text = Lookup(candidate.node->metadata, "weight");
  if (text == nullptr) return kDefault;
  double weight = 0;
  if (absl::SimpleAtod(*text, &weight) && weight >= 0 && weight <= kHeaviest) return weight;
  CallHistory& history = *candidate.history;
  const MutexLock lock(history.mutex);
  if (const std::string shown = Quote(*text); history.reported_weight != shown) {
    history.reported_weight = shown;
    Log(LogLevel::kWarning, Cat("node ", Quote(candidate.node->id), " has the weight ", shown,
                                ", which is not a number from 0 to 1000000; it counts as 1"));
  }
  return kDefault;
}

// Keeps the candidates that are `preferred`, unless that would leave none.
template <typename Predicate>
void Prefer(std::vector<Candidate>& candidates, Predicate preferred) {
  if (std::ranges::any_of(candidates, preferred)) std::erase_if(candidates, std::not_fn(preferred));
}

}  // namespace

std::vector<Candidate> SelectorState::Matching(const Snapshot& snapshot) {
  std::vector<Candidate> candidates;
  auto known = std::exchange(histories_, {});
  for (const Service& version : snapshot) {
    if (!Matches(version, options)) continue;
    for (const Node& node : version.nodes) {
      if (!Matches(version, node, options.metadata)) continue;
      const auto [history, fresh] = histories_.try_emplace({node.id, node.address});
      if (!fresh) continue;
      history->second = std::move(known[history->first]);
      if (!history->second) history->second = std::make_shared<CallHistory>();
      candidates.push_back({.service = &version, .node = &node, .history = history->second});
    }
  }
  return candidates;
}

absl::StatusOr<std::shared_ptr<const Roster>> SelectorState::CurrentRoster() {
  PODREG_ASSIGN_OR_RETURN(Snapshot snapshot, registry->GetService(service));
  const DeferredLog log;
  const MutexLock lock(mutex_);
  if (std::shared_ptr<const Roster> latest = latest_.lock(); latest && EjectionsHold(*latest)) {
    // A backend that does not track its snapshots makes a new one for every lookup.
    const bool same = snapshot.IsCurrent() ? &snapshot.versions() == &latest->snapshot.versions()
                                           : snapshot.versions() == latest->snapshot.versions();
    if (same) return latest;
  }
  std::vector<Candidate> candidates = Matching(snapshot);
  if (candidates.empty()) {
    return absl::FailedPreconditionError(
        Cat("the service ", Quote(service), " has live nodes, but none matches the filters"));
  }

  // Read first, so that an ejection from now on outdates this roster.
  const uint64_t seen_epoch = epoch;
  const Deadline now = options.clock->Now();
  Deadline expiry = kNoDeadline;
  for (Candidate& candidate : candidates) {
    const Deadline until = candidate.history->EjectedUntil();
    candidate.ejected = until > now;
    if (candidate.ejected) expiry = std::min(expiry, until);
  }
  const bool weighted = options.strategy == Strategy::kWeighted;
  if (weighted) Prefer(candidates, [](const Candidate& one) { return WeightOf(one) > 0; });
  Prefer(candidates, [](const Candidate& one) { return !one.ejected; });
  Prefer(candidates, [&](const Candidate& one) {
    const std::string* zone = Lookup(one.node->metadata, "zone");
    return !options.zone.empty() && zone != nullptr && *zone == options.zone;
  });
  double total = 0;
  for (Candidate& candidate : candidates) {
    const double weight = weighted ? WeightOf(candidate) : 1;
    total += weight > 0 ? weight : 1;
    candidate.total_weight = total;
    candidate.hash = StableHash(candidate.node->id);
  }
  auto roster = std::make_shared<const Roster>(
      Roster{shared_from_this(), std::move(snapshot), std::move(candidates), seen_epoch, expiry});
  latest_ = roster;
  return roster;
}

void SelectorState::NoteFailure(CallHistory& history) {
  const MutexLock lock(history.mutex);
  const Deadline now = options.clock->Now();
  // Calls that were under way when it was ejected say nothing new.
  if (now < history.ejected_until) return;
  history.failures = std::min(history.failures + 1, options.failures_to_eject);
  if (history.failures < options.failures_to_eject) return;
  history.last_ejection = history.last_ejection > options.max_ejection / 2
                              ? options.max_ejection
                              : std::max(options.min_ejection, history.last_ejection * 2);
  history.ejected_until = After(history.last_ejection, now);
  ++epoch;
}

void SelectorState::NoteSuccess(CallHistory& history) {
  if (history.failures.load(std::memory_order_relaxed) == 0) return;
  const MutexLock lock(history.mutex);
  history.failures = 0;
  history.last_ejection = {};
  if (std::exchange(history.ejected_until, {}) > options.clock->Now()) ++epoch;
}

}  // namespace podreg::internal

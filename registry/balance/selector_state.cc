#include "registry/balance/selector_state.h"

#include <algorithm>

#include "client/base/deferred_log.h"
#include "client/base/status.h"

namespace podreg::internal {
namespace {

// Choice::service() states it.
constexpr size_t kRememberedChanges = 64;

// The same nodes, without the memory that reading `snapshot` takes or has taken.
Snapshot Unread(const Snapshot& snapshot) {
  const auto& source = SnapshotControl::SourceOf(snapshot);
  return source ? SnapshotControl::Make(source) : snapshot;
}

bool SameNodes(const Snapshot& a, const Snapshot& b) {
  const auto& source = SnapshotControl::SourceOf(a);
  if (source || SnapshotControl::SourceOf(b)) return source == SnapshotControl::SourceOf(b);
  // A user's backend makes a new snapshot for every lookup.
  return a.versions() == b.versions();
}

// The candidate's version among `versions`, with the candidate's node whether or not it is there.
std::shared_ptr<const Service> VersionWith(const Candidate& candidate, const Snapshot& snapshot,
                                           const std::string& namespace_name) {
  const Node& node = candidate.node;
  const Service* nearest = candidate.version.get();
  for (const Service& version : SnapshotControl::VersionsFor(snapshot, namespace_name)) {
    if (version.version != nearest->version) continue;
    nearest = &version;
    if (std::ranges::count(std::ranges::equal_range(version.nodes, node.id, {}, &Node::id), node) >
        0) {
      return {std::make_shared<Snapshot>(snapshot), &version};
    }
  }
  auto version = std::make_shared<Service>(*nearest);
  const auto replaced = std::ranges::equal_range(version->nodes, node.id, {}, &Node::id);
  version->nodes.insert(version->nodes.erase(replaced.begin(), replaced.end()), node);
  return version;
}

}  // namespace

SelectorState::SelectorState(std::shared_ptr<Registry> source, Target dialled,
                             SelectorOptions settings)
    : registry(std::move(source)),
      target(std::move(dialled)),
      options(std::move(settings)),
      none_matches(Cat("the service ", Quote(target.service),
                       " has live nodes, but none matches the filters")) {}

absl::StatusOr<std::shared_ptr<const Roster>> SelectorState::CurrentRoster(
    const CallOptions& call) {
  if (call.deadline != kNoDeadline || call.stop.stop_possible()) {
    // A name that no service can have is for the lookup to report.
    absl::Status synced = registry->WaitForSync(target.service, call);
    if (!synced.ok() && !absl::IsInvalidArgument(synced)) return synced;
  }
  PODREG_ASSIGN_OR_RETURN(Snapshot snapshot, registry->GetService(target.service));
  // Read first, so that an ejection from now on outdates the roster.
  const uint64_t seen_epoch = epoch;
  const Deadline now = options.clock->Now();
  const DeferredLog log;
  const MutexLock lock(mutex_);
  uint64_t generation = latest_ ? latest_->generation : 0;
  // Another thread may have brought a later snapshot meanwhile.
  if (latest_ && (latest_->snapshot.IsCurrent() || SameNodes(snapshot, latest_->snapshot))) {
    if (latest_->epoch >= seen_epoch && now < latest_->expiry) return latest_;
    snapshot = latest_->snapshot;
  } else {
    Remember(follower_.MoveTo(snapshot));
    ++generation;
  }
  const Deadline expiry = standings_.ApplyEjections(now);
  return latest_ = std::make_shared<const Roster>(
             Roster{std::move(snapshot), generation, standings_.Groups(), seen_epoch, expiry});
}

void SelectorState::Remember(size_t changes) {
  if (!latest_) return;
  past_.push_back({latest_->generation, Unread(latest_->snapshot), std::max<size_t>(changes, 1)});
  past_changes_ += past_.back().changes;
  for (; past_changes_ > kRememberedChanges; past_.pop_front()) {
    past_changes_ -= past_.front().changes;
    if (recalled_.generation == past_.front().generation) recalled_ = {};
  }
}

Snapshot SelectorState::NearestTo(uint64_t generation) {
  const auto past = std::ranges::lower_bound(past_, generation, {}, &PastSnapshot::generation);
  if (past == past_.end()) return latest_->snapshot;
  if (recalled_.generation != past->generation)
    recalled_ = {past->generation, Unread(past->snapshot)};
  return recalled_.snapshot;
}

const Service& SelectorState::VersionOf(const Candidate& candidate, uint64_t generation,
                                        std::shared_ptr<const Service>& kept) {
  MutexLock lock(mutex_);
  if (kept) return *kept;
  const Snapshot snapshot = NearestTo(generation);
  // Reading a large snapshot takes milliseconds, and picks must not wait for it.
  lock.Unlock();
  auto version = VersionWith(candidate, snapshot, target.filter.namespace_name);
  lock.Lock();
  if (!kept) kept = std::move(version);
  return *kept;
}

void SelectorState::NoteFailure(const Candidate& candidate) {
  CallHistory& history = *candidate.history;
  MutexLock lock(history.mutex);
  const Deadline now = options.clock->Now();
  // Calls that were under way when it was ejected say nothing new.
  if (now < history.ejected_until) return;
  history.failures = std::min(history.failures + 1, options.failures_to_eject);
  if (history.failures < options.failures_to_eject) return;
  history.last_ejection = history.last_ejection > options.max_ejection / 2
                              ? options.max_ejection
                              : std::max(options.min_ejection, history.last_ejection * 2);
  history.ejected_until = After(history.last_ejection, now);
  lock.Unlock();
  const MutexLock standings_lock(mutex_);
  standings_.Suspect({candidate.node.id, candidate.node.address});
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

#include "registry/balance/roster.h"

#include <algorithm>

#include "client/base/deferred_log.h"
#include "client/base/hash.h"
#include "client/base/status.h"
#include "registry/balance/problems.h"

namespace podreg::internal {

absl::StatusOr<std::shared_ptr<const Roster>> SelectorState::CurrentRoster(
    const CallOptions& call) {
  if (call.deadline != kNoDeadline || call.stop.stop_possible()) {
    // A name that no service can have is for the lookup to report.
    absl::Status synced = registry->WaitForSync(target.service, call);
    if (!synced.ok() && !absl::IsInvalidArgument(synced)) return synced;
  }
  PODREG_ASSIGN_OR_RETURN(const Snapshot snapshot, registry->GetService(target.service));
  const DeferredLog log;
  const MutexLock lock(mutex_);
  if (std::shared_ptr<const Roster> latest = latest_.lock(); latest && EjectionsHold(*latest)) {
    // A backend that does not track its snapshots makes a new one for every lookup.
    const bool same = snapshot.IsCurrent() ? &snapshot.versions() == &latest->snapshot.versions()
                                           : snapshot.versions() == latest->snapshot.versions();
    if (same) return latest;
  }
  return MakeRoster(snapshot);
}

absl::StatusOr<std::shared_ptr<const Roster>> SelectorState::MakeRoster(const Snapshot& snapshot) {
  // Read first, so that an ejection from now on outdates this roster.
  const uint64_t seen_epoch = epoch;
  const Deadline now = options.clock->Now();
  Deadline expiry = kNoDeadline;
  Histories known = std::exchange(histories_, {});
  Histories present;
  const auto admits = [&](const Service& version, const Node& node) {
    if (!options.endpoint.empty() &&
        std::ranges::count(version.endpoints, options.endpoint, &Endpoint::name) == 0) {
      return false;
    }
    auto carried = known.extract({node.id, node.address});
    present.try_emplace({node.id, node.address},
                        carried ? std::move(carried.mapped()) : std::make_shared<CallHistory>());
    return true;
  };
  const auto ejected = [&](const Node& node) {
    const Deadline until = present.at({node.id, node.address})->EjectedUntil();
    if (until > now) expiry = std::min(expiry, until);
    return until > now;
  };
  const Plan plan = MakePlan(
      snapshot,
      {.filter = target.filter, .zone = options.zone, .admits = admits, .ejected = ejected});
  histories_ = std::move(present);
  LogNewProblems(target.service, plan.problems, reported_);
  if (plan.groups.empty()) {
    return absl::FailedPreconditionError(Cat("the service ", Quote(target.service),
                                             " has live nodes, but none matches the filters"));
  }

  std::vector<RosterGroup> groups;
  for (const PlanGroup& planned : plan.groups) {
    if (planned.share == 0) continue;
    RosterGroup& group = groups.emplace_back(RosterGroup{.share = planned.share});
    for (const PlannedNode& one : planned.nodes) {
      Append({.service = one.version,
              .node = one.node,
              .history = histories_.at({one.node->id, one.node->address}),
              .hash = StableHash(one.node->id),
              .weight = one.weight},
             one.priority == 0 ? group.active : group.standing_by);
    }
  }
  auto roster = std::make_shared<const Roster>(
      Roster{shared_from_this(), snapshot, std::move(groups), seen_epoch, expiry});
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

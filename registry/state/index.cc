#include "registry/state/index.h"

#include <algorithm>

#include "client/base/status.h"
#include "podreg/client/log.h"
#include "registry/dialects/dialect.h"
#include "registry/state/snapshot_control.h"

namespace podreg::internal {
namespace {

using ServiceId = std::pair<std::string_view, std::string_view>;

ServiceId IdOfState(const StatePtr& state) { return {state->name, state->namespace_name}; }
ServiceId IdOfChange(const StateChange& change) { return IdOfState(change.after); }
ServiceId IdOfEntry(const EntryChange& change) {
  return {change.entry->name(), change.entry->namespace_name()};
}

// Both are sorted, and so is the result.
std::vector<StateChange> ChangesBetween(const std::vector<StatePtr>& before,
                                        const std::vector<StatePtr>& after) {
  std::map<ServiceId, StateChange> by_service;
  for (const StatePtr& state : before) by_service[IdOfState(state)].before = state;
  for (const StatePtr& state : after) by_service[IdOfState(state)].after = state;
  const uint64_t revision = after.empty() ? NextRevision() : after.front()->revision;
  std::vector<StateChange> changes;
  for (auto& [service, change] : by_service) {
    if (!change.after) change.after = Emptied(*change.before, revision);
    changes.push_back(std::move(change));
  }
  return changes;
}

// Once for each node, when the first claim to it is hidden.
void ReportHiddenClaims(const std::vector<EntryPtr>& contested, const ServiceState* before,
                        const ServiceState& after, const Liveness& liveness) {
  const auto conflict = [&](const Claim& claim, const ServiceState* state) {
    const Claim* winner = state == nullptr ? nullptr : WinnerAgainst(claim, *state, liveness);
    return std::pair(winner, winner == nullptr ? nullptr : HiddenBy(*winner, *state, liveness));
  };
  std::set<ServiceId> seen;
  for (const EntryPtr& entry : contested) {
    for (const EntryNode& node : entry->nodes) {
      if (!seen.emplace(entry->version, node.id()).second) continue;
      const auto [winner, hidden] = conflict({entry, &node}, &after);
      if (hidden == nullptr || conflict({entry, &node}, before).second != nullptr) continue;
      Log(LogLevel::kWarning,
          Cat("service ", Quote(after.name), ": pods ", after.namespace_name, "/",
              winner->entry->pod(), " and ", after.namespace_name, "/", hidden->entry->pod(),
              " announce the node ", Quote(node.id()),
              " at different addresses, and one hides the other; give each an id of its own"));
    }
  }
}

}  // namespace

std::string KeyFor(std::string_view service) {
  return service.empty() ? kEveryKey : KeyName(service);
}

// The snapshots stay until the next read replaces them, so that an event does not pay to free them.
void Index::KeyEntry::Outdate() {
  for (const auto& [name, snapshot] : snapshots) SnapshotControl::SetCurrent(snapshot, false);
}

Index::~Index() {
  warmups_.Stop();
  for (auto& [key, entry] : keys_) entry.Outdate();
  ++counters_->revision;
}

void Index::Apply(std::span<EntryChange> changes) {
  if (changes.empty()) return;
  if (!std::ranges::is_sorted(changes, {}, IdOfEntry)) {
    std::ranges::stable_sort(changes, {}, IdOfEntry);
  }
  const MutexLock editing(edit_mutex_);
  if (handed_over_) return;
  const uint64_t revision = NextRevision();
  absl::InlinedVector<StateChange, 1> made;
  for (auto next = changes.begin(); next != changes.end();) {
    const ServiceId service = IdOfEntry(*next);
    const StatePtr before = Find(service.first, service.second);
    StateEditor editor(service.second, service.first, before.get());
    std::vector<EntryPtr> contested;
    bool touches_live = false;
    for (; next != changes.end() && IdOfEntry(*next) == service; ++next) {
      touches_live = touches_live || liveness_.Admits(*next->entry);
      if (!next->added) {
        editor.Remove(next->entry);
      } else if (editor.Add(next->entry) && !quiet_) {
        contested.push_back(next->entry);
      }
    }
    PolicyPtr policy = before ? before->policy : nullptr;
    if (!before && policy_of_) policy = policy_of_(service.second, service.first);
    made.push_back(
        {.after = editor.Finish(revision, std::move(policy)), .touches_live = touches_live});
    ReportHiddenClaims(contested, before.get(), *made.back().after, liveness_);
  }
  const MutexLock lock(mutex_);
  Publish(made);
}

void Index::Put(StatePtr state) {
  StateChange change{.after = std::move(state)};
  const MutexLock editing(edit_mutex_);
  const MutexLock lock(mutex_);
  Publish({&change, 1});
}

void Index::Replace(const std::vector<StatePtr>& states) {
  const MutexLock editing(edit_mutex_);
  std::vector<StateChange> changes = ChangesBetween(States(""), states);
  const MutexLock lock(mutex_);
  Publish(changes);
}

void Index::SetPolicySource(PolicyOf policy_of) {
  const MutexLock editing(edit_mutex_);
  policy_of_ = std::move(policy_of);
}

bool Index::Restamp(std::string_view name) {
  const MutexLock editing(edit_mutex_);
  if (handed_over_) return false;
  const uint32_t now = UnixNow();
  bool is_warming = false;
  std::vector<StateChange> made;
  for (const StatePtr& state : States(name)) {
    PolicyPtr policy = policy_of_ ? policy_of_(state->namespace_name, state->name) : state->policy;
    const WarmupProgress warmup = WarmupOf(*state, now);
    is_warming = is_warming || warmup.is_under_way;
    if (policy != state->policy || warmup.has_stepped)
      made.push_back({.after = Restamped(*state, std::move(policy)), .touches_live = false});
  }
  const MutexLock lock(mutex_);
  if (!made.empty()) Publish(made);
  return is_warming;
}

void Index::SetHome(std::string home) {
  const MutexLock lock(mutex_);
  if (home == home_) return;
  home_ = std::move(home);
  for (auto& [key, entry] : keys_) entry.Outdate();
}

void Index::SetSight(std::shared_ptr<const Sight> sight) {
  const MutexLock lock(mutex_);
  if (sight == sight_) return;
  sight_ = std::move(sight);
  for (auto& [key, entry] : keys_) entry.Outdate();
}

std::shared_ptr<const Sight> Index::sight() const {
  const MutexLock lock(mutex_);
  return successor_ ? successor_->sight() : sight_;
}

void Index::Publish(std::span<StateChange> changes) {
  // Lookups change before any subscriber hears of it.
  for (StateChange& change : changes) Keep(change);
  ++counters_->revision;
  for (const Subscriber* subscriber : subscribers_of_all_) subscriber->on_states(changes);
  for (auto first = changes.begin(); first != changes.end();) {
    const std::string& name = first->after->name;
    const auto end = std::find_if(first, changes.end(),
                                  [&](const StateChange& one) { return one.after->name != name; });
    const std::string key = KeyName(name);
    for (const Subscriber* subscriber : keys_[key].subscribers) subscriber->on_states({first, end});
    if (first->after->claims.empty()) EraseIfUnused(key);
    first = end;
  }
}

void Index::Keep(StateChange& change) {
  KeyEntry& entry = keys_[KeyName(change.after->name)];
  entry.Outdate();
  auto* at = std::ranges::lower_bound(entry.states, IdOfChange(change), {}, IdOfState);
  if (at == entry.states.end() || IdOfState(*at) != IdOfChange(change)) {
    at = entry.states.insert(at, nullptr);
  }
  change.before = std::exchange(*at, change.after);
  const PolicyPtr& policy = change.after->policy;
  if (policy && policy->warmup > Duration::zero()) warmups_.Add(change.after->name);
  if (!change.after->claims.empty()) return;
  entry.states.erase(at);
  entry.snapshots.clear();
}

void Index::EraseIfUnused(const std::string& key) {
  const auto found = keys_.find(key);
  if (found != keys_.end() && found->second.states.empty() && found->second.subscribers.empty()) {
    keys_.erase(found);
  }
}

StatePtr Index::Find(std::string_view name, std::string_view namespace_name) const {
  const MutexLock lock(mutex_);
  const auto found = keys_.find(KeyName(name));
  if (found == keys_.end()) return nullptr;
  const auto states = std::ranges::equal_range(found->second.states,
                                               ServiceId(name, namespace_name), {}, IdOfState);
  return states.empty() ? nullptr : states.front();
}

std::vector<StatePtr> Index::States(std::string_view name) const {
  MutexLock lock(mutex_);
  if (successor_) return name.empty() ? std::vector<StatePtr>() : successor_->States(name);
  std::vector<StatePtr> states = StatesLocked(name);
  lock.Unlock();
  if (name.empty()) std::ranges::sort(states, {}, IdOfState);
  return states;
}

std::vector<StatePtr> Index::StatesLocked(std::string_view name) const {
  std::vector<StatePtr> states;
  const auto [first, end] =
      name.empty() ? std::pair(keys_.begin(), keys_.end()) : keys_.equal_range(KeyName(name));
  for (auto key = first; key != end; ++key) {
    std::ranges::copy_if(
        key->second.states, std::back_inserter(states),
        [&](const StatePtr& state) { return name.empty() || state->name == name; });
  }
  return states;
}

Snapshot Index::MakeSnapshot(const std::string& name, std::vector<StatePtr> states) const {
  Snapshot snapshot = SnapshotControl::Make(std::move(states), liveness_, home_, counters_);
  if (sight_) SnapshotControl::Confine(snapshot, name, sight_);
  return snapshot;
}

Snapshot Index::Get(const std::string& name) {
  const MutexLock lock(mutex_);
  if (successor_) return successor_->Get(name);
  std::vector<StatePtr> states = StatesLocked(name);
  if (states.empty()) return sight_ ? MakeSnapshot(name, {}) : Snapshot();
  auto& snapshots = keys_[KeyName(name)].snapshots;
  if (const auto kept = snapshots.find(name); kept != snapshots.end() && kept->second.IsCurrent()) {
    return kept->second;
  }
  Snapshot snapshot = MakeSnapshot(name, std::move(states));
  SnapshotControl::SetCurrent(snapshot, true);
  snapshots.insert_or_assign(name, snapshot);
  return snapshot;
}

std::vector<Index::Subscriber*>& Index::SubscribersOf(const std::string& key) {
  return key == kEveryKey ? subscribers_of_all_ : keys_[key].subscribers;
}

void Index::Subscribe(Subscriber& subscriber, KeyNames keys, bool catch_up) {
  if (keys.contains(kEveryKey)) keys = {kEveryKey};
  const MutexLock lock(mutex_);
  if (successor_) return successor_->Subscribe(subscriber, std::move(keys), catch_up);
  const KeyNames had = std::exchange(subscriber.keys, std::move(keys));
  std::vector<std::string> toggled;
  std::ranges::set_symmetric_difference(had, subscriber.keys, std::back_inserter(toggled));
  std::vector<StateChange> changes;
  const auto catch_up_on = [&](const std::string& key, const KeyEntry& entry) {
    if (!catch_up || Covers(had, key) == Covers(subscriber.keys, key)) return;
    for (const StatePtr& state : entry.states) {
      changes.push_back(Covers(had, key) ? StateChange{state, Emptied(*state, NextRevision())}
                                         : StateChange{nullptr, state});
    }
  };
  const bool every_key = std::ranges::count(toggled, kEveryKey) > 0;
  if (every_key) {
    for (const auto& [key, entry] : keys_) catch_up_on(key, entry);
  }
  for (const std::string& key : toggled) {
    if (std::erase(SubscribersOf(key), &subscriber) == 0) SubscribersOf(key).push_back(&subscriber);
    if (!every_key) catch_up_on(key, keys_[key]);
    EraseIfUnused(key);
  }
  std::ranges::sort(changes, {}, IdOfChange);
  if (!changes.empty()) subscriber.on_states(changes);
}

bool Index::EveryServiceIsWatched() const {
  const MutexLock lock(mutex_);
  return !subscribers_of_all_.empty();
}

bool Index::HandOver(const std::string& name, const std::shared_ptr<Index>& wider,
                     bool even_if_different) {
  const MutexLock editing(edit_mutex_);
  const MutexLock lock(mutex_);
  if (successor_) return true;
  Index& next = *wider;
  const MutexLock next_lock(next.mutex_);
  const std::vector<StateChange> changes =
      ChangesBetween(StatesLocked(name), next.StatesLocked(name));
  bool different = false;
  for (const StateChange& change : changes) {
    ForEachChange(change.before.get(), change.after.get(), liveness_,
                  [&](NodeChange /*node*/) { different = true; });
    different = different || (change.before && change.before->policy != change.after->policy);
  }
  const bool late = std::exchange(hand_over_tried_, true);
  if (different && !even_if_different) return false;
  // Those who watch every service may have looked the name up meanwhile, and found it behind.
  const StateChange again{.after = Emptied({"", name, 0}, NextRevision()), .touches_live = false};
  for (const Subscriber* subscriber : next.subscribers_of_all_) {
    if (late) subscriber->on_states({&again, 1});
  }
  KeyEntry& ours = keys_[KeyName(name)];
  ours.Outdate();
  for (Subscriber* subscriber : ours.subscribers) {
    subscriber->on_states(changes);
    next.SubscribersOf(KeyName(name)).push_back(subscriber);
  }
  keys_.clear();
  successor_ = wider;
  handed_over_ = true;
  health_.MarkAllSynced();
  return true;
}

void Index::SetHealth(size_t source, const HealthReport& health) {
  const MutexLock lock(mutex_);
  if (successor_) return;
  health_.Set(source, health);
  std::set<const Subscriber*> everyone(subscribers_of_all_.begin(), subscribers_of_all_.end());
  for (const auto& [key, entry] : keys_) {
    everyone.insert(entry.subscribers.begin(), entry.subscribers.end());
  }
  for (const Subscriber* subscriber : everyone) {
    if (subscriber->on_health) subscriber->on_health();
  }
}

}  // namespace podreg::internal

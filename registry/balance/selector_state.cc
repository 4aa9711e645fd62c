#include "registry/balance/selector_state.h"

#include <algorithm>
#include <functional>

#include "client/base/deferred_log.h"
#include "client/base/reporting.h"
#include "client/base/status.h"
#include "registry/balance/rules.h"

namespace podreg::internal {
namespace {

EditableList<Candidate>::Iterator PlaceOf(const NodeKey& key, const EditableList<Candidate>& list) {
  return list.PartitionPoint([&](const Candidate& candidate) {
    const Node& node = candidate.tracked->node;
    return std::tie(node.id, node.address) < std::tie(key.id, key.host);
  });
}

// The node's version in `snapshot`, with the node whether or not it is still there.
std::shared_ptr<const Service> VersionWith(const TrackedNode& tracked, const Snapshot& snapshot) {
  const Node& node = tracked.node;
  const auto found = std::ranges::find(snapshot, tracked.entry->version, &Service::version);
  if (found != snapshot.end() &&
      std::ranges::count(std::ranges::equal_range(found->nodes, node.id, {}, &Node::id), node) >
          0) {
    return {std::make_shared<Snapshot>(snapshot), &*found};
  }
  auto version =
      std::make_shared<Service>(found != snapshot.end() ? *found : tracked.entry->ToService());
  std::erase_if(version->nodes, [&](const Node& other) {
    return other.id == node.id && other.namespace_name == node.namespace_name;
  });
  version->nodes.insert(std::ranges::upper_bound(version->nodes, node.id, {}, &Node::id), node);
  return version;
}

}  // namespace

SelectorState::SelectorState(std::shared_ptr<Registry> source, Target dialled,
                             SelectorOptions settings)
    : registry(std::move(source)),
      target(std::move(dialled)),
      options(std::move(settings)),
      classes_(
          target,
          [this](const Claim& claim) {
            const auto& endpoints = claim.entry->endpoints;
            return options.endpoint.empty() ||
                   (endpoints &&
                    std::ranges::count(endpoints->list, options.endpoint, &Endpoint::name) > 0);
          },
          [](const Claim& claim) {
            return NodeKey{.host = std::string(claim.node->address()),
                           .id = std::string(claim.node->id())};
          },
          std::bind_front(&SelectorState::Move, this)) {}

absl::StatusOr<std::shared_ptr<const PickTable>> SelectorState::CurrentTable(
    const CallOptions& call) {
  PODREG_ASSIGN_OR_RETURN(Snapshot snapshot, registry->GetForCalls(target.service, call));
  // Read first, so that an ejection from now on outdates the table.
  const uint64_t seen_epoch = epoch;
  const Deadline now = options.clock->Now();
  const DeferredLog log;
  const MutexLock lock(mutex_);
  // Another thread may have brought a later snapshot meanwhile.
  const bool is_behind = !latest_ || !latest_->snapshot.IsCurrent();
  const bool moved = is_behind && classes_.MoveTo(snapshot);
  if (!is_behind) snapshot = latest_->snapshot;
  // A user's backend makes a new snapshot for every lookup, and none of them is ever current.
  if (latest_ && !moved && !(is_behind && snapshot.IsCurrent()) && latest_->epoch >= seen_epoch &&
      now < latest_->expiry) {
    return latest_;
  }
  PickTable table{
      .snapshot = std::move(snapshot), .epoch = seen_epoch, .expiry = ApplyEjections(now)};
  FillGroups(table);
  return latest_ = std::make_shared<const PickTable>(std::move(table));
}

void SelectorState::Move(const NodeKey& key, const Claim& claim, const NodeClass* from,
                         const NodeClass* to) {
  mutex_.AssumeHeld();
  std::shared_ptr<CallHistory> history;
  if (from != nullptr) {
    EditableList<Candidate>& list = candidates_.at(from);
    const auto at = PlaceOf(key, list);
    history = at->tracked->history;
    free_numbers_.push_back(at->number);
    list.Erase(at);
    if (list.empty()) candidates_.erase(from);
  }
  if (to == nullptr) return;
  if (!history) history = std::make_shared<CallHistory>();
  if (free_numbers_.empty()) free_numbers_.push_back(next_number_++);
  EditableList<Candidate>& list = candidates_[to];
  list.Insert(PlaceOf(key, list), {HashForRank(key.id), free_numbers_.back(),
                                   std::make_shared<const TrackedNode>(TrackedNode{
                                       claim.ToNode(), claim.entry, std::move(history)})});
  free_numbers_.pop_back();
}

Deadline SelectorState::ApplyEjections(Deadline now) {
  Deadline next_return = kNoDeadline;
  for (const NodeKey& key : std::exchange(ejected_, {})) {
    const auto member = classes_.members().find(key);
    if (member == classes_.members().end()) continue;
    const Deadline until =
        PlaceOf(key, candidates_.at(&member->second.in->first))->tracked->history->EjectedUntil();
    classes_.SetEjected(key, until > now);
    if (until <= now) continue;
    ejected_.insert(key);
    next_return = std::min(next_return, until);
  }
  return next_return;
}

void SelectorState::FillGroups(PickTable& table) {
  const ClassPlan plan = ApplyRules(classes_.fleet(), options.zone);
  table.error_code = plan.why_empty.code();
  table.error = std::string(plan.why_empty.message());
  for (const ClassGroup& planned : plan.groups) {
    CandidateGroup group{.share = planned.share, .is_base = planned.is_base()};
    for (const PlannedClass& one : planned.classes) {
      CandidateList& list = one.part > 0 ? group.active : group.standing_by;
      for (const auto& chunk : candidates_.at(one.nodes).Share().chunks())
        list.Append(chunk, one.part > 0 ? one.part : one.weight);
    }
    (group.share > 0 ? table.groups : table.waiting).push_back(std::move(group));
  }
}

const Service& SelectorState::VersionOf(const TrackedNode& tracked,
                                        std::shared_ptr<const Service>& kept) {
  MutexLock lock(mutex_);
  if (kept) return *kept;
  const Snapshot snapshot = classes_.snapshot();
  // Reading a large snapshot takes milliseconds, and picks must not wait for it.
  lock.Unlock();
  auto version = VersionWith(tracked, snapshot);
  lock.Lock();
  if (!kept) kept = std::move(version);
  return *kept;
}

std::shared_ptr<CallCounter> SelectorState::NewCounter(const Entry& entry) const {
  const std::shared_ptr<CallSink> sink = registry->Calls();
  if (!sink) return nullptr;
  return sink->CounterFor({std::string(entry.namespace_name()), target.service,
                           LabelOf(entry.version), !target.filter.version.empty(),
                           ChoosesNodes(target.filter.metadata) || !options.endpoint.empty()});
}

void SelectorState::NoteFailure(const TrackedNode& tracked) {
  CallHistory& history = *tracked.history;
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
  const MutexLock selector_lock(mutex_);
  ejected_.insert({.host = tracked.node.address, .id = tracked.node.id});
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

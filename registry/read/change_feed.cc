#include "registry/read/change_feed.h"

#include <algorithm>

#include "client/base/status.h"

namespace podreg::internal {
namespace {

void Sort(std::vector<NodeChange>& changes) {
  std::ranges::sort(changes, {}, [](const NodeChange& change) {
    const Entry& entry = *change.subject().entry;
    return std::tuple(change.action(), entry.name(), entry.origin(),
                      std::string_view(entry.version), change.subject().node->id());
  });
}

bool BringsPolicy(const StateChange& change) {
  return change.after->policy && (!change.before || change.before->policy != change.after->policy);
}

}  // namespace

Result ToResult(EntryUpdate update) {
  Result result{.action = update.front().action(),
                .service = update.front().subject().entry->ToService()};
  for (const NodeChange& change : update) result.service.nodes.push_back(change.subject().ToNode());
  return result;
}

bool ChangeFeed::Waiting::IsEmpty() const {
  const auto is_seen = [this](const Claim& claim) {
    return liveness->StandingOf(*claim.entry) != Standing::kGone;
  };
  if (liveness->reach == Reach::kPlan && BringsPolicy(*this)) return false;
  return before == after || (std::ranges::none_of(after->claims, is_seen) &&
                             (!before || std::ranges::none_of(before->claims, is_seen)));
}

void ChangeFeed::Waiting::Order(std::vector<Waiting>& batch) {
  std::ranges::stable_sort(batch, {}, [](const Waiting& one) { return one.after->revision; });
}

ChangeFeed::ChangeFeed(std::shared_ptr<Index> index, Selection selection,
                       std::function<void()> wake, Replays* replays)
    : index_(std::move(index)),
      selection_(std::move(selection)),
      liveness_(index_->liveness().With(selection_.reach)),
      wake_(std::move(wake)),
      replays_(replays),
      subscriber_{.on_states = [this](auto changes) { Receive(changes); }, .on_health = wake_} {}

std::optional<StateChange> ChangeFeed::Shown(const StateChange& change) const {
  const auto is_shown = [&caller = selection_.confined_to](const StatePtr& state) {
    return caller.empty() ||
           (state && IsShownTo(caller, state->namespace_name, state->policy.get()));
  };
  const bool was = is_shown(change.before);
  if (is_shown(change.after)) return was ? change : StateChange{.after = change.after};
  if (!was) return std::nullopt;
  return StateChange{change.before, Emptied(*change.after, change.after->revision)};
}

void ChangeFeed::Receive(std::span<const StateChange> changes) {
  const auto takes = [](const std::string& wanted, const std::string& given) {
    return wanted.empty() || wanted == given;
  };
  const std::vector<std::string>& namespaces = selection_.namespaces;
  absl::InlinedVector<Waiting, 1> batch;
  for (const StateChange& change : changes) {
    const ServiceState& state = *change.after;
    if (!takes(selection_.target.service, state.name) ||
        !takes(selection_.target.filter.namespace_name, state.namespace_name) ||
        (!namespaces.empty() && std::ranges::count(namespaces, state.namespace_name) == 0)) {
      continue;
    }
    std::optional<StateChange> shown = Shown(change);
    if (shown && (shown->touches_live || liveness_.reach == Reach::kPlan))
      batch.push_back({*std::move(shown), &liveness_});
  }
  if (batch.empty()) return;
  MutexLock lock(mutex_);
  // Whoever finds the backlog not empty goes on until it is.
  const bool was_empty = backlog_.empty();
  backlog_.Push(batch);
  lock.Unlock();
  if (was_empty) wake_();
}

void ChangeFeed::Mark() {
  const MutexLock lock(mutex_);
  std::ranges::move(backlog_.PopAll(), std::back_inserter(taken_));
  marked_ = true;
}

EntryUpdate ChangeFeed::Next() {
  while (rest_.empty()) {
    if (!Refill()) return {};
  }
  const EntryUpdate rest = rest_;
  const Entry& entry = *rest.front().subject().entry;
  const auto end = std::ranges::find_if(rest, [&](const NodeChange& change) {
    const Entry& other = *change.subject().entry;
    // podregd's stream gives a pod's entry in parts. A Service's endpoints need have no pod.
    const bool same_entry =
        &other == &entry || (!entry.pod().empty() && other.dialect == entry.dialect &&
                             LookAlike(entry, other) && liveness_.RanksAlike(entry, other));
    return change.action() != rest.front().action() || !same_entry;
  });
  rest_ = {end, rest.end()};
  return {rest.begin(), end};
}

bool ChangeFeed::Refill() {
  // One large change must not cost its memory for good.
  ready_ = std::vector<NodeChange>();
  replay_ = nullptr;
  const auto together = [](const Waiting& a, const Waiting& b) {
    return a.after->revision == b.after->revision;
  };
  const bool more = compared_ < taken_.size();
  if (!deletes_.empty() && !(more && together(taken_[compared_ - 1], taken_[compared_]))) {
    ready_.swap(deletes_);
    Sort(ready_);
  } else if (more) {
    const StateChange& change = taken_[compared_++];
    if (selection_.on_policy && BringsPolicy(change)) selection_.on_policy(*change.after);
    replays_ != nullptr && !change.before ? ShareReplay(change) : Compare(change);
  } else {
    taken_ = std::vector<Waiting>();
    compared_ = 0;
    if (std::exchange(marked_, false)) return false;
    const MutexLock lock(mutex_);
    backlog_.PopRun(taken_, together);
    return !taken_.empty();
  }
  rest_ = replay_ ? EntryUpdate(replay_->creates) : EntryUpdate(ready_);
  return true;
}

void ChangeFeed::ShareReplay(const StateChange& change) {
  std::string text = Cat(absl::Hex(change.after.get()));
  for (const Dialect dialect : selection_.dialects) text += Cat(" ", static_cast<int>(dialect));
  replay_ = replays_->Find(text);
  if (replay_) return;
  Compare(change);
  replay_ = replays_->Add({std::move(text), change.after, std::exchange(ready_, {})});
}

void ChangeFeed::Compare(const StateChange& change) {
  const auto keep = [this](NodeChange node) {
    for (const Claim** side : {&node.before, &node.after}) {
      if (*side != nullptr && !Matches(selection_.target.filter, **side)) *side = nullptr;
    }
    if (node.before == node.after) return;
    const bool goes =
        node.before != nullptr && (node.after == nullptr || !liveness_.Admits(*node.after->entry));
    (goes ? deletes_ : ready_).push_back(node);
  };
  Liveness liveness = liveness_;
  if (selection_.dialects.empty())
    ForEachChange(change.before.get(), change.after.get(), liveness, keep);
  for (const Dialect& dialect : selection_.dialects) {
    liveness.dialects = {&dialect, 1};
    ForEachChange(change.before.get(), change.after.get(), liveness, keep);
  }
  Sort(ready_);
}

}  // namespace podreg::internal

#include "registry/read/view_table.h"

#include "client/base/deferred_log.h"
#include "client/base/status.h"
#include "registry/state/snapshot_control.h"
#include "watcher/cache/source_health.h"

namespace podreg::internal {

std::shared_ptr<View> ViewTable::Binding::Lease() const {
  return {
      std::make_shared<std::pair<std::shared_ptr<const void>, std::shared_ptr<View>>>(token, view),
      view.get()};
}

absl::StatusOr<Snapshot> ViewTable::Get(std::string_view name, Reach reach,
                                        const CallOptions& call) {
  {
    const MutexLock lock(mutex_);
    if (const auto found = bindings_.find(ToAbsl(name)); found != bindings_.end()) {
      const std::optional<Snapshot>& snapshot = found->second.snapshot;
      if (snapshot && snapshot->IsCurrent() &&
          (reach == Reach::kPlan ? SnapshotControl::HasPolicies(*snapshot) : !snapshot->empty()))
        return *snapshot;
    }
  }
  return Rebuild(std::string(name), reach, call);
}

absl::StatusOr<Snapshot> ViewTable::Rebuild(const std::string& name, Reach reach,
                                            const CallOptions& call) {
  if (const absl::Status invalid = CheckName(name); !invalid.ok()) {
    return absl::NotFoundError(invalid.message());
  }
  PODREG_ASSIGN_OR_RETURN(std::shared_ptr<Index> index, AcquireSynced(name, reach, call));
  Snapshot snapshot = index->Get(name);
  if (reach == Reach::kPlan ? SnapshotControl::StateOf(snapshot) == nullptr : snapshot.empty()) {
    const std::shared_ptr<const Sight> sight = index->sight();
    index.reset();
    ReleaseIfEmpty(name);
    // A plan then has no node, and says why. After an error, plugins would keep those they had.
    if (sight && reach == Reach::kPlan) return snapshot;
    if (sight) PODREG_RETURN_IF_ERROR(sight->Check(namespaces().read, name));
    return absl::NotFoundError(
        Cat("the service ", Quote(name), " has no live node ", source_->scope,
            sight && namespaces().Reads(sight->home) ? HiddenServiceHint(sight->home) : ""));
  }
  if (reach == Reach::kPlan && !source_->services) SayIfOutdated(snapshot);
  // Declared first, so that a large snapshot is freed after the lock is released.
  std::optional<Snapshot> replaced;
  const MutexLock lock(mutex_);
  replaced = std::exchange(bindings_.at(name).snapshot, snapshot);
  return snapshot;
}

void ViewTable::SayIfOutdated(const Snapshot& snapshot) {
  const std::string& cause = SnapshotControl::StateOf(snapshot)->policy->outdated;
  if (!cause.empty() && !has_said_outdated_.exchange(true))
    Log(LogLevel::kWarning, "podregd: " + cause);
}

absl::StatusOr<std::shared_ptr<Index>> ViewTable::Open(const std::string& name,
                                                       const CallOptions& call, Reach reach) {
  if (!name.empty()) PODREG_RETURN_IF_ERROR(CheckName(name));
  // With single_view, all names share one binding, so that callers cannot grow the table.
  return AcquireSynced(options_.single_view ? "" : name, reach, call);
}

absl::StatusOr<std::shared_ptr<Index>> ViewTable::StartAll() {
  MutexLock lock(mutex_);
  lookups_wait_for_policies_ = true;
  lock.Unlock();
  PODREG_ASSIGN_OR_RETURN(std::shared_ptr<Index> index, Acquire(""));
  PODREG_RETURN_IF_ERROR(StartPolicies().status());
  return index;
}

absl::StatusOr<std::shared_ptr<PolicyBook>> ViewTable::StartPolicies() {
  const DeferredLog log;
  const MutexLock lock(mutex_);
  return StartPoliciesLocked();
}

absl::StatusOr<std::shared_ptr<PolicyBook>> ViewTable::StartPoliciesLocked() {
  std::shared_ptr<PolicyBook> book = policies_.lock();
  if (book || !source_->services) return book;
  PODREG_ASSIGN_OR_RETURN(book, PolicyBook::Open(*source_->services));
  for (auto& [name, binding] : bindings_) {
    if (binding.has_own_view)
      binding.view->feeds.push_back(book->Serve(binding.view->index, lookups_wait_for_policies_));
  }
  policies_ = book;
  return book;
}

void ViewTable::EndNamedViews(const std::stop_token& stop) {
  MutexLock lock(mutex_);
  if (named_views_ == 0 || !EveryServiceIsWatched()) return;
  const std::shared_ptr<View> all = bindings_.at("").Lease();
  lock.Unlock();
  const std::shared_ptr<Index> wider(all, &all->index);
  const auto synced = [](const Index& index) { return index.health().report().synced(); };
  const Deadline patience = After(std::chrono::seconds(1));
  for (const auto& [name, view] : OwnViews()) {
    if (name.empty()) continue;
    // Two watches run a moment apart. Changing over while they agree turns no change back.
    const auto hand_over = [&, &name = name, &index = view->index] {
      const bool overdue = !synced(index) || std::chrono::steady_clock::now() > patience;
      return index.HandOver(name, wider, overdue && synced(*wider));
    };
    bool done = hand_over();
    while (!done && synced(*wider) && Sleep(*RealClock(), Duration(1), stop)) done = hand_over();
    // Declared first, so that the watches end after the lock is released.
    Feeds ended;
    const MutexLock relock(mutex_);
    const auto binding = bindings_.find(name);
    if (!done || binding == bindings_.end() || binding->second.view != view) continue;
    // Its watchers still hold the view, to find their way to the wider one.
    ended.swap(view->feeds);
    binding->second.view = all;
    binding->second.has_own_view = false;
    --named_views_;
  }
}

absl::Status ViewTable::CheckName(std::string_view name) const {
  const absl::Status status = source_->CheckName(name);
  return status.ok() ? status : Annotate(status, Cat("no service can be called ", Quote(name)));
}

absl::StatusOr<std::shared_ptr<Index>> ViewTable::AcquireSynced(const std::string& name,
                                                                Reach reach,
                                                                const CallOptions& call) {
  PODREG_ASSIGN_OR_RETURN(std::shared_ptr<Index> index, Acquire(name));
  const CallOptions bounded{.deadline = std::min(call.deadline, After(options_.timeout)),
                            .stop = call.stop};
  // Started first, so that the two lists run side by side.
  absl::StatusOr<std::shared_ptr<PolicyBook>> policies = nullptr;
  if (reach == Reach::kPlan) policies = StartPolicies();
  absl::Status synced = policies.ok() ? index->health().WaitForSync(bounded) : policies.status();
  if (synced.ok() && *policies)
    synced = Annotate((*policies)->WaitForSync(bounded), "the policies are not known");
  if (synced.ok()) return index;
  index.reset();
  ReleaseIfEmpty(name);
  // It must not pass for an answer.
  return AsServerFault(synced);
}

absl::StatusOr<std::shared_ptr<Index>> ViewTable::Acquire(const std::string& name) {
  // A view that joins a running watch reads its pods at once.
  const DeferredLog log;
  const MutexLock lock(mutex_);
  if (!janitor_started_) {
    PODREG_RETURN_IF_ERROR(janitor_.Start([this](const std::stop_token& stop) {
      const Duration period = std::clamp(options_.idle_timeout / 4, Duration(1), Duration(1000));
      while (Sleep(clock(), period, stop)) {
        EndIdleViews();
        // Those that differed from the wider view while it was stale.
        EndNamedViews(stop);
        if (counters_->lacks_policies.exchange(false)) StartPolicies().IgnoreError();
      }
    }));
    janitor_started_ = true;
  }
  PODREG_ASSIGN_OR_RETURN(const std::shared_ptr<View> view, Bind(name));
  return std::shared_ptr<Index>(view, &view->index);
}

absl::StatusOr<std::shared_ptr<View>> ViewTable::Bind(const std::string& name) {
  if (const auto found = bindings_.find(name); found != bindings_.end()) {
    found->second.last_used = clock().Now();
    return found->second.Lease();
  }
  Binding binding{.last_used = clock().Now()};
  binding.has_own_view =
      name.empty() || (!options_.single_view &&
                       (named_views_ + 1) * source_->watches_per_view <= options_.max_named_views &&
                       !EveryServiceIsWatched());
  if (binding.has_own_view) {
    binding.view = std::make_shared<View>(LivenessOf(options_), counters_);
    binding.view->index.SetHome(source_->namespaces.home);
    PODREG_ASSIGN_OR_RETURN(binding.view->feeds, source_->Feed(binding.view->index, name));
    std::shared_ptr<PolicyBook> book = policies_.lock();
    if (source_->services && source_->services->is_free()) {
      PODREG_ASSIGN_OR_RETURN(book, StartPoliciesLocked());
    }
    if (book)
      binding.view->feeds.push_back(book->Serve(binding.view->index, lookups_wait_for_policies_));
    if (!name.empty()) ++named_views_;
  } else {
    PODREG_ASSIGN_OR_RETURN(binding.view, Bind(""));
  }
  return bindings_.emplace(name, std::move(binding)).first->second.Lease();
}

bool ViewTable::EveryServiceIsWatched() const {
  const auto all = bindings_.find("");
  return all != bindings_.end() && all->second.view->index.EveryServiceIsWatched();
}

// Otherwise anyone who can choose names, such as a daemon's client, could grow the table at will.
void ViewTable::ReleaseIfEmpty(const std::string& name) {
  const MutexLock lock(mutex_);
  const auto found = bindings_.find(name);
  if (found != bindings_.end() && !found->second.has_own_view && !found->second.leased()) {
    bindings_.erase(found);
  }
}

void ViewTable::EndIdleViews() {
  // A stale view must stay: it holds the only answer there is.
  const bool stale = Health().state == HealthReport::State::kStale;
  if (!stale) source_->EndIdle();
  std::vector<Binding> ended;
  const MutexLock lock(mutex_);
  const Deadline now = clock().Now();
  for (auto next = bindings_.begin(); next != bindings_.end();) {
    const auto position = next++;
    auto& [name, binding] = *position;
    const bool read = binding.snapshot && SnapshotControl::TakeUsed(*binding.snapshot);
    const bool permanent = name.empty() && options_.single_view;
    if (read || permanent || stale || binding.leased()) binding.last_used = now;
    if (now < After(options_.idle_timeout, binding.last_used)) continue;
    if (binding.has_own_view && !name.empty()) --named_views_;
    ended.push_back(std::move(binding));
    bindings_.erase(position);
  }
}

std::shared_ptr<View> ViewTable::ViewOfAll() {
  const MutexLock lock(mutex_);
  const auto all = bindings_.find("");
  return all == bindings_.end() ? nullptr : all->second.view;
}

std::map<std::string, std::shared_ptr<View>> ViewTable::OwnViews() {
  const MutexLock lock(mutex_);
  std::map<std::string, std::shared_ptr<View>> views;
  for (const auto& [name, binding] : bindings_) {
    if (binding.has_own_view) views.emplace(name, binding.view);
  }
  return views;
}

HealthReport ViewTable::Health() {
  HealthReport whole;
  HealthReport started;
  for (const auto& [name, view] : OwnViews()) {
    const HealthReport part = view->index.health().report();
    MergeHealth(part, part.state == HealthReport::State::kStarting ? whole : started);
  }
  // A name that is first asked for during an outage must not hide that the others are stale.
  if (started.state == HealthReport::State::kStale) return started;
  MergeHealth(started, whole);
  return whole;
}

RegistryStats ViewTable::Stats() {
  const HealthReport health = Health();
  RegistryStats stats{.events = counters_->events,
                      .relists = counters_->relists,
                      .errors = counters_->errors,
                      .skipped_entries = counters_->skipped_entries,
                      .revision = counters_->revision};
  if (health.state == HealthReport::State::kStale) {
    stats.stale_for = std::max(
        Duration(1), std::chrono::ceil<Duration>(std::chrono::system_clock::now() - health.since));
  }
  for (const auto& [name, view] : OwnViews()) {
    stats.nodes_per_service.merge(CountLiveNodes(view->index.States(name), view->index.liveness()));
  }
  return stats;
}

}  // namespace podreg::internal

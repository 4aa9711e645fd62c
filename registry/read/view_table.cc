#include "registry/read/view_table.h"

#include "client/base/status.h"
#include "client/base/wait.h"
#include "registry/api/snapshot_control.h"
#include "registry/format/dialect.h"
#include "watcher/cache/health_parts.h"

namespace podreg::internal {

absl::StatusOr<Snapshot> ViewTable::Get(std::string_view name) {
  {
    const std::lock_guard lock(mutex_);
    if (const auto found = bindings_.find(ToAbsl(name)); found != bindings_.end()) {
      const std::optional<Snapshot>& snapshot = found->second->snapshot;
      if (snapshot && snapshot->IsCurrent()) return *snapshot;
    }
  }
  return Rebuild(std::string(name));
}

absl::StatusOr<Snapshot> ViewTable::Rebuild(const std::string& name) {
  if (const absl::Status invalid = CheckName(name); !invalid.ok()) {
    return absl::NotFoundError(invalid.message());
  }
  PODREG_ASSIGN_OR_RETURN(std::shared_ptr<Binding> binding, Acquire(name, {}));
  Snapshot snapshot = binding->view->index().Get(name);
  if (snapshot.empty()) {
    binding.reset();
    ReleaseIfEmpty(name);
    return absl::NotFoundError(
        Cat("the service ", Quote(name), " has no live node ", pods_->DescribeScope()));
  }
  // Declared first, so that a large snapshot is freed after the lock is released.
  std::optional<Snapshot> replaced;
  const std::lock_guard lock(mutex_);
  replaced = std::exchange(binding->snapshot, snapshot);
  return snapshot;
}

absl::StatusOr<std::shared_ptr<View>> ViewTable::Hold(const std::string& name,
                                                      const CallOptions& call) {
  if (!name.empty()) PODREG_RETURN_IF_ERROR(CheckName(name));
  // With single_view, all names share one binding, so that callers cannot grow the table.
  PODREG_ASSIGN_OR_RETURN(const std::shared_ptr<Binding> binding,
                          Acquire(options_.single_view ? "" : name, call));
  return std::shared_ptr<View>(binding, binding->view.get());
}

absl::Status ViewTable::CheckName(std::string_view name) const {
  absl::Status status;
  for (const Dialect dialect : options_.dialects) {
    status = KeysOf(dialect).CheckName(name);
    if (status.ok()) break;
  }
  return status.ok() ? status : Annotate(status, Cat("no service can be called ", Quote(name)));
}

absl::StatusOr<std::shared_ptr<ViewTable::Binding>> ViewTable::Acquire(const std::string& name,
                                                                       const CallOptions& call) {
  std::unique_lock lock(mutex_);
  if (!janitor_started_) {
    PODREG_RETURN_IF_ERROR(janitor_.Start([this](const std::stop_token& end) {
      const Duration period = std::max(options_.idle_timeout / 4, Duration(1));
      while (Sleep(clock(), period, end)) EndIdleViews();
    }));
    janitor_started_ = true;
  }
  PODREG_ASSIGN_OR_RETURN(std::shared_ptr<Binding> binding, AcquireLocked(name));
  lock.unlock();
  absl::Status synced = binding->view->WaitForSync(
      {.deadline = std::min(call.deadline, After(options_.timeout)), .stop = call.stop});
  if (synced.ok()) return binding;
  binding.reset();
  ReleaseIfEmpty(name);
  return synced;
}

absl::StatusOr<std::shared_ptr<ViewTable::Binding>> ViewTable::AcquireLocked(
    const std::string& name) {
  if (const auto found = bindings_.find(name); found != bindings_.end()) {
    found->second->last_used = clock().Now();
    return found->second;
  }
  auto binding = std::make_shared<Binding>();
  binding->last_used = clock().Now();
  binding->has_own_view =
      name.empty() || (!options_.single_view && named_views_ < options_.max_named_views);
  if (binding->has_own_view) {
    binding->view = std::make_shared<View>();
    PODREG_RETURN_IF_ERROR(binding->view->Start(*pods_, options_, name, counters_));
    if (!name.empty()) ++named_views_;
  } else {
    PODREG_ASSIGN_OR_RETURN(const std::shared_ptr<Binding> all, AcquireLocked(""));
    binding->view = std::shared_ptr<View>(all, all->view.get());
  }
  bindings_.emplace(name, binding);
  return binding;
}

// Otherwise anyone who can choose names, such as a daemon's client, could grow the table at will.
void ViewTable::ReleaseIfEmpty(const std::string& name) {
  const std::lock_guard lock(mutex_);
  const auto found = bindings_.find(name);
  if (found != bindings_.end() && !found->second->has_own_view && found->second.use_count() == 1) {
    bindings_.erase(found);
  }
}

void ViewTable::EndIdleViews() {
  // A stale view must stay: it holds the only answer there is.
  const bool stale = Health().state == HealthReport::State::kStale;
  std::vector<std::shared_ptr<Binding>> ended;
  const std::lock_guard lock(mutex_);
  const Deadline now = clock().Now();
  for (auto next = bindings_.begin(); next != bindings_.end();) {
    const auto entry = next++;
    Binding& binding = *entry->second;
    const bool read = binding.snapshot && SnapshotControl::TakeUsed(*binding.snapshot);
    const bool permanent = entry->first.empty() && options_.single_view;
    if (read || permanent || stale || entry->second.use_count() > 1) binding.last_used = now;
    if (now < After(options_.idle_timeout, binding.last_used)) continue;
    if (binding.has_own_view && !entry->first.empty()) --named_views_;
    ended.push_back(std::move(entry->second));
    bindings_.erase(entry);
  }
}

std::vector<std::shared_ptr<View>> ViewTable::Views() {
  const std::lock_guard lock(mutex_);
  std::vector<std::shared_ptr<View>> views;
  for (const auto& [name, binding] : bindings_) {
    if (binding->has_own_view) views.push_back(binding->view);
  }
  return views;
}

HealthReport ViewTable::Health() {
  HealthReport whole;
  HealthReport started;
  for (const std::shared_ptr<View>& view : Views()) {
    const HealthReport part = view->health();
    MergeHealth(part, part.state == HealthReport::State::kStarting ? whole : started);
  }
  // A name that is first asked for during an outage must not hide that the others are stale.
  if (started.state == HealthReport::State::kStale) return started;
  MergeHealth(started, whole);
  return whole;
}

RegistryStats ViewTable::Stats() {
  RegistryStats stats{.events = counters_->events,
                      .relists = counters_->relists,
                      .errors = counters_->errors,
                      .skipped_entries = counters_->skipped_entries};
  if (const HealthReport health = Health(); health.state == HealthReport::State::kStale) {
    stats.stale_for = std::max(
        Duration(1), std::chrono::ceil<Duration>(std::chrono::system_clock::now() - health.since));
  }
  for (const auto& view : Views()) stats.nodes_per_service.merge(view->index().CountNodes());
  return stats;
}

}  // namespace podreg::internal

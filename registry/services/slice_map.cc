#include "registry/services/slice_map.h"

#include <algorithm>

#include "client/base/deferred_log.h"

namespace podreg::internal {

SliceMap::SliceMap(std::shared_ptr<Store> store, Settings settings)
    : settings_(std::move(settings)),
      attachment_(std::move(store),
                  {.on_changes = [this](auto changes, auto cause) { Apply(changes, cause); },
                   .on_health =
                       [this](const HealthReport& health) {
                         if (!health.synced() && !health.last_error.ok())
                           ++settings_.counters->errors;
                       }}) {}

HealthReport SliceMap::health() const {
  HealthReport report = store().health();
  const MutexLock lock(mutex_);
  return report;
}

void SliceMap::Explain(std::string_view service, std::vector<Explanation>& out) const {
  const MutexLock lock(mutex_);
  for (const auto& [key, slices] : services_) {
    if (service.empty() || key.second == service) slices.Explain(out);
  }
}

void SliceMap::Apply(std::span<const ObjectChange> changes, ChangeCause cause) {
  if (cause == ChangeCause::kEvent) ++settings_.counters->events;
  if (cause == ChangeCause::kRelist) ++settings_.counters->relists;
  const MutexLock lock(mutex_);
  std::set<Key> touched;
  for (const ObjectChange& change : changes) {
    SlicePtr before = std::static_pointer_cast<const DecodedSlice>(change.before);
    const SlicePtr after = std::static_pointer_cast<const DecodedSlice>(change.after);
    if (before && after && before->service != after->service) {
      Replace(std::exchange(before, nullptr), nullptr, touched);
    }
    Replace(before, after, touched);
  }
  Publish(touched);
}

void SliceMap::Replace(const SlicePtr& before, const SlicePtr& after, std::set<Key>& touched) {
  const DecodedSlice& slice = after ? *after : *before;
  if (slice.service.empty()) return;
  const Key& key = *touched.emplace(slice.namespace_name(), slice.service).first;
  ServiceSlices& slices = services_.try_emplace(key, settings_.include_not_ready).first->second;
  if (!slices.Replace(before, after) || !slices.has_strays()) return;
  if (!StartTimer()) return slices.DropStrays();
  repacks_[key] = After(kRepackPatience, settings_.clock->Now());
  repacks_changed_.NotifyAll();
}

void SliceMap::Publish(const std::set<Key>& touched) {
  if (touched.empty()) return;
  EntryChanges entries;
  for (const Key& key : touched) {
    ServiceSlices& slices = services_.at(key);
    slices.TakeChanges(factory_, entries);
    if (!slices.has_strays()) repacks_.erase(key);
    if (slices.empty()) services_.erase(key);
  }
  // Under the lock, so that the timer's changes and the store's reach the index in order.
  settings_.index->Apply(entries);
  ++settings_.counters->revision;
}

bool SliceMap::StartTimer() {
  if (timer_) return true;
  auto timer = std::make_unique<Worker>();
  if (timer->Start([this](const std::stop_token& stop) { EndStalledRepacks(stop); }).ok()) {
    timer_ = std::move(timer);
  }
  return timer_ != nullptr;
}

void SliceMap::EndStalledRepacks(const std::stop_token& stop) {
  const auto wake = WakeOnStop(stop, mutex_, repacks_changed_);
  while (true) {
    const DeferredLog log;
    MutexLock lock(mutex_);
    if (stop.stop_requested()) return;
    Deadline next = kNoDeadline;
    std::set<Key> stalled;
    for (const auto& [key, deadline] : repacks_) {
      next = std::min(next, deadline);
      if (settings_.clock->Now() < deadline) continue;
      services_.at(key).DropStrays();
      stalled.insert(key);
    }
    Publish(stalled);
    repacks_changed_.Wait(lock, next, *settings_.clock);
  }
}

}  // namespace podreg::internal

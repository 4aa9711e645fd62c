#include "registry/services/slice_map.h"

#include <algorithm>

#include "client/base/deferred_log.h"

namespace podreg::internal {

void SliceMap::Apply(std::span<const SliceStore::Change> changes, ChangeCause cause) {
  const MutexLock lock(mutex_);
  std::set<Key> touched;
  for (auto [before, after] : changes) {
    if (before && after && before->service != after->service) {
      Replace(std::exchange(before, nullptr), nullptr, touched);
    }
    Replace(before, after, touched);
  }
  // A slice does not say when an endpoint turned ready, so that is when this sees it happen.
  Publish(touched, cause == ChangeCause::kFirstList ? 0 : UnixNow());
}

void SliceMap::Replace(const SlicePtr& before, const SlicePtr& after, std::set<Key>& touched) {
  const DecodedSlice& slice = after ? *after : *before;
  if (slice.service.empty()) return;
  const Key& key = *touched.emplace(slice.namespace_name(), slice.service).first;
  ServiceSlices& slices = services_[key];
  if (!slices.Replace(before, after) || !slices.has_strays()) return;
  if (!StartTimer()) return slices.DropStrays();
  repacks_[key] = After(kRepackPatience, clock_->Now());
  repacks_changed_.NotifyAll();
}

void SliceMap::Publish(const std::set<Key>& touched, uint32_t ready_since) {
  if (touched.empty()) return;
  EntryChanges entries;
  for (const Key& key : touched) {
    ServiceSlices& slices = services_.at(key);
    slices.TakeChanges(factory_, ready_since, entries);
    if (!slices.has_strays()) repacks_.erase(key);
    if (slices.empty()) services_.erase(key);
  }
  // Under the lock, so that the timer's changes and the store's reach the index in order.
  index_.Apply(entries);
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
      if (clock_->Now() < deadline) continue;
      services_.at(key).DropStrays();
      stalled.insert(key);
    }
    Publish(stalled, UnixNow());
    repacks_changed_.Wait(lock, next, *clock_);
  }
}

}  // namespace podreg::internal

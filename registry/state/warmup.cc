#include "registry/state/warmup.h"

namespace podreg::internal {

WarmupProgress WarmupOf(const ServiceState& state, uint32_t now) {
  WarmupProgress progress;
  if (!state.policy || state.policy->warmup == Duration::zero()) return progress;
  for (const Claim& claim : state.claims) {
    const uint32_t since = claim.entry->facts.ready_since;
    const double warmth = WarmthAt(now, since, state.policy->warmup);
    progress.has_stepped |= warmth != WarmthAt(state.time, since, state.policy->warmup);
    progress.is_under_way |= warmth < 1;
  }
  return progress;
}

void WarmupTimer::Add(const std::string& name) {
  const MutexLock lock(mutex_);
  if (!started_) started_ = worker_.Start(std::bind_front(&WarmupTimer::Run, this)).ok();
  if (names_.insert(name).second) added_.NotifyAll();
}

void WarmupTimer::Run(const std::stop_token& stop) {
  const auto wake = WakeOnStop(stop, mutex_, added_);
  while (Sleep(*RealClock(), std::chrono::seconds(1), stop)) {
    MutexLock lock(mutex_);
    while (names_.empty() && !stop.stop_requested()) added_.Wait(lock);
    const std::set<std::string> due = std::exchange(names_, {});
    lock.Unlock();
    for (const std::string& name : due) {
      if (look_(name)) Add(name);
    }
  }
}

}  // namespace podreg::internal

#include "registry/programs/counts/ledger.h"

#include <algorithm>

namespace podreg::daemon {
namespace {

using internal::Outcomes;

// LabelOf makes none longer.
constexpr size_t kMaxLabelBytes = 96;

std::optional<std::string> VersionLabelled(const std::string& label,
                                           const internal::StatePtr& state) {
  if (!state) return std::nullopt;
  for (auto next = state->claims.begin(); next != state->claims.end();) {
    const std::string& version = next->entry->version;
    if (internal::LabelOf(version) == label) return version;
    next = state->claims.PartitionPoint(
        [&](const internal::Claim& claim) { return claim.entry->version <= version; });
  }
  return std::nullopt;
}

}  // namespace

absl::Status Ledger::Start() {
  return ticker_.Start([this](const std::stop_token& stop) {
    const auto rest_of_slot = [] {
      const auto now = std::chrono::system_clock::now().time_since_epoch();
      // After a sleep that the wall clock finds a little short, the slot must not end twice.
      const Duration rest = std::chrono::ceil<Duration>(program::kSlot - (now % program::kSlot));
      return rest < program::kSlot / 10 ? rest + program::kSlot : rest;
    };
    while (internal::Sleep(*RealClock(), rest_of_slot(), stop)) EndSlot();
  });
}

internal::StatePtr Ledger::StateOf(const CallSeries& series) const {
  if (series.service.empty()) return nullptr;
  for (internal::StatePtr& state : index_->States(series.service)) {
    if (state->namespace_name == series.namespace_name) return std::move(state);
  }
  return nullptr;
}

bool Ledger::HasRoomForStray(const CallSeries& series, bool has_state) const {
  if (strays_ >= limits_.strays || series.version.size() > kMaxLabelBytes ||
      internal::Printable(series.version) != series.version) {
    return false;
  }
  bool is_known = has_state;
  size_t strays = 0;
  for (auto next = accounts_.lower_bound({series.namespace_name, series.service});
       next != accounts_.end() && next->first.namespace_name == series.namespace_name &&
       next->first.service == series.service;
       ++next) {
    is_known = true;
    if (!next->second.version) ++strays;
  }
  return is_known && strays < limits_.strays_per_service;
}

std::shared_ptr<CallCounter> Ledger::CounterFor(const CallSeries& series) {
  const internal::MutexLock lock(mutex_);
  auto found = accounts_.find(series);
  if (found == accounts_.end()) {
    const internal::StatePtr state = StateOf(series);
    std::optional<std::string> version = VersionLabelled(series.version, state);
    if (accounts_.size() >= limits_.series ||
        (!version && !HasRoomForStray(series, state != nullptr))) {
      ++refusals_;
      return nullptr;
    }
    if (!version) ++strays_;
    found = accounts_.emplace(series, Account{std::move(version)}).first;
  }
  found->second.idle_slots = 0;
  return found->second.counter;
}

void Ledger::EndSlot() {
  const internal::MutexLock lock(mutex_);
  strays_ = 0;
  for (auto next = accounts_.begin(); next != accounts_.end();) {
    auto& [series, account] = *next;
    account.marks.resize(std::min(account.marks.size(), program::kRecentSlots - 1));
    account.marks.insert(account.marks.begin(), account.total());
    const bool is_idle = ++account.idle_slots > limits_.idle_slots;
    if (is_idle || !account.version)
      account.version = VersionLabelled(series.version, StateOf(series));
    if (!account.version && !is_idle) ++strays_;
    next = is_idle && !account.version ? accounts_.erase(next) : std::next(next);
  }
}

program::CallSheet Ledger::Sheet(absl::FunctionRef<bool(const CallSeries&)> wanted) const {
  program::ReplicaCalls own{.instance = instance_,
                            .pod = pod_,
                            .uptime = std::chrono::floor<Duration>(RealClock()->Now() - started_),
                            .is_stale = !index_->health().report().synced()};
  program::CallSheet sheet;
  const internal::MutexLock lock(mutex_);
  for (const auto& [labelled, account] : accounts_) {
    if (!wanted(labelled)) continue;
    CallSeries series = labelled;
    series.version = account.version.value_or(labelled.version);
    Outcomes later = own.calls[series] = account.total();
    std::vector<Outcomes>& slots = sheet.recent[series];
    for (const Outcomes& mark : account.marks) slots.push_back(std::exchange(later, mark) - mark);
    while (!slots.empty() && slots.back().calls() == 0) slots.pop_back();
  }
  sheet.replicas.push_back(std::move(own));
  return sheet;
}

}  // namespace podreg::daemon

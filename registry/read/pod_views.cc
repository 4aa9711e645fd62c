#include "registry/read/pod_views.h"

#include <algorithm>

#include "client/base/deferred_log.h"
#include "client/base/status.h"
#include "registry/read/explain.h"

namespace podreg::internal {
namespace {

// Past it, an explanation goes without the pods that only the survey has.
constexpr Duration kSurveyPatience = std::chrono::seconds(5);

bool HasNewWarning(const Entry& entry, const DecodedPod::Slot* before) {
  if (!entry.faults || entry.faults->warning.empty()) return false;
  const EntryFaults* known = before == nullptr ? nullptr : before->entry->faults.get();
  return known == nullptr || known->stored_digest != entry.faults->stored_digest;
}

// A delete is built from what the store held, never from the incoming pod.
void ApplyPods(std::span<const PodStore::Change> pods, Index& index) {
  EntryChanges changes;
  const auto add_missing = [&](const DecodedPod* from, const DecodedPod* other, bool added) {
    if (from == nullptr) return;
    for (const DecodedPod::Slot& slot : from->slots) {
      const DecodedPod::Slot* counterpart = other == nullptr ? nullptr : other->Find(slot.key);
      if (counterpart != nullptr && counterpart->entry == slot.entry) continue;
      changes.push_back({slot.entry, added});
      if (!added || index.quiet() || !HasNewWarning(*slot.entry, counterpart)) continue;
      if (!slot.entry->faults->readable) ++index.counters()->skipped_entries;
      Log(LogLevel::kWarning, slot.entry->faults->warning);
    }
  };
  for (const auto& [before, after] : pods) {
    add_missing(before.get(), after.get(), false);
    add_missing(after.get(), before.get(), true);
  }
  index.Apply(changes);
}

}  // namespace

absl::StatusOr<Feeds> PodViews::Feed(Index& index, const std::string& service) {
  Feeds feeds;
  for (const Dialect dialect : options_.dialects) {
    const DialectFormat& format = FormatOf(dialect);
    if (!service.empty() && !format.CheckName(service).ok()) continue;
    PODREG_RETURN_IF_ERROR(AddFeeds(
        {.dialects = {dialect}, .key_name = KeyName(service), .ports = format.reads_ports()}, index,
        feeds));
  }
  return feeds;
}

absl::Status PodViews::AddFeeds(const EntryQuery& query, Index& index, Feeds& feeds) {
  PODREG_ASSIGN_OR_RETURN(const auto stores, pods_->AcquireStores(query));
  for (const std::shared_ptr<PodStore>& store : stores) {
    feeds.push_back(FeedFromStore(
        store, index, [&index](auto pods, ChangeCause /*cause*/) { ApplyPods(pods, index); }));
  }
  return absl::OkStatus();
}

// An entry in a dialect that is not read is a common reason for a missing node. To say so takes no
// ports.
EntryQuery PodViews::Everything(std::string_view name) const {
  return {.dialects = {kEveryDialect.begin(), kEveryDialect.end()},
          .key_name = KeyName(name),
          .by_label = false,
          .ports = AnyReadsPorts(options_.dialects)};
}

absl::StatusOr<std::vector<Explanation>> PodViews::Explain(std::string_view name,
                                                           ViewTable& views) {
  if (!name.empty()) {
    PODREG_ASSIGN_OR_RETURN(
        const auto pods, pods_->ListPods(Everything(name), {.deadline = After(options_.timeout)}));
    std::vector<PodStore::Change> listed;
    listed.reserve(pods.size());
    for (const PodStore::ItemPtr& pod : pods) listed.push_back({.after = pod});
    Index fresh({}, std::make_shared<Counters>(), true);
    ApplyPods(listed, fresh);
    return internal::Explain({}, fresh.States(""), name, options_);
  }
  PODREG_ASSIGN_OR_RETURN(const std::shared_ptr<Index> index, views.Open("", {}));
  PODREG_ASSIGN_OR_RETURN(const std::shared_ptr<View> survey, Survey(views.counters()));
  if (index->health().report().synced()) {
    const Deadline patience = After(std::min(options_.timeout, kSurveyPatience));
    survey->index.health().WaitForSync({.deadline = patience}).IgnoreError();
  }
  return internal::Explain(index->States(""), survey->index.States(""), "", options_);
}

absl::StatusOr<std::shared_ptr<View>> PodViews::Survey(const std::shared_ptr<Counters>& counters) {
  const DeferredLog log;
  const MutexLock lock(mutex_);
  survey_expiry_ = After(options_.idle_timeout, options_.connection.clock->Now());
  if (survey_) return survey_;
  auto survey = std::make_shared<View>(Liveness(), counters, true);
  PODREG_RETURN_IF_ERROR(AddFeeds(Everything(""), survey->index, survey->feeds));
  return survey_ = std::move(survey);
}

void PodViews::EndIdle() {
  // Declared first, so that its watches end after the lock is released.
  std::shared_ptr<View> ended;
  const MutexLock lock(mutex_);
  if (options_.connection.clock->Now() >= survey_expiry_) ended.swap(survey_);
}

}  // namespace podreg::internal

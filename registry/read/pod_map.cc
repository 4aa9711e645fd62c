#include "registry/read/pod_map.h"

#include "client/base/strings.h"
#include "registry/read/liveness.h"

namespace podreg::internal {
namespace {

const DecodedPod* AsDecoded(const Object* pod) { return static_cast<const DecodedPod*>(pod); }

bool HasNewWarning(const DecodedEntry& entry, const DecodedEntry* before) {
  if (!entry.faults || entry.faults->warning.empty()) return false;
  return before == nullptr || !before->faults || before->faults->warning.empty() ||
         before->faults->text_digest != entry.faults->text_digest;
}

}  // namespace

NamedTransform DecodingTransform(const std::vector<Dialect>& dialects, std::string_view service) {
  std::string name = KeyName(service);
  for (const Dialect dialect : dialects) name += Cat("/", FormatOf(dialect).name());
  return {name, [decoder = std::make_shared<PodDecoder>(dialects, service)](const Object& pod,
                                                                            const Object* held) {
            return decoder->Decode(pod, AsDecoded(held));
          }};
}

PodMap::PodMap(std::shared_ptr<Store> store, Settings settings)
    : settings_(std::move(settings)),
      decoder_(store->transforms()
                   ? nullptr
                   : std::make_unique<PodDecoder>(settings_.dialects, settings_.service)),
      attachment_(std::move(store),
                  {.on_changes = [this](auto changes, auto cause) { Apply(changes, cause); },
                   .on_health =
                       [this](const HealthReport& health) {
                         const bool failed = !health.synced() && !health.last_error.ok();
                         if (failed && settings_.index != nullptr) ++settings_.counters->errors;
                       }}) {}

void PodMap::List(std::vector<DecodedPodPtr>& out) const {
  const MutexLock lock(mutex_);
  for (const ObjectPtr& pod : pods_) out.push_back(std::static_pointer_cast<const DecodedPod>(pod));
}

void PodMap::Apply(std::span<const ObjectChange> changes, ChangeCause cause) {
  EntryChanges entries;
  bool any_entry = false;
  MutexLock lock(mutex_);
  if (cause == ChangeCause::kFirstList) entries.reserve(changes.size());
  for (const ObjectChange& change : changes) {
    // A delete is built from what the map holds, never from the incoming pod.
    ObjectPtr before;
    if (auto known = pods_.extract(change.object())) before = std::move(known.value());
    ObjectPtr after = change.after;
    if (after && decoder_) after = decoder_->Decode(*after, AsDecoded(before.get()));
    if (after && AsDecoded(after.get())->entries.empty()) after = nullptr;
    any_entry = any_entry || before || after;
    if (settings_.index != nullptr) Diff(AsDecoded(before.get()), AsDecoded(after.get()), entries);
    if (after) pods_.insert(std::move(after));
  }
  lock.Unlock();
  Counters& counters = *settings_.counters;
  if (settings_.index != nullptr) {
    if (cause == ChangeCause::kEvent) ++counters.events;
    if (cause == ChangeCause::kRelist) ++counters.relists;
    settings_.index->Apply(entries);
  }
  if (any_entry) ++counters.revision;
}

void PodMap::Diff(const DecodedPod* before, const DecodedPod* after, EntryChanges& out) const {
  for (const DecodedEntry& entry :
       after == nullptr ? std::span<const DecodedEntry>() : after->entries) {
    const DecodedEntry* known = before == nullptr ? nullptr : before->Counterpart(entry);
    if (HasNewWarning(entry, known)) {
      ++settings_.counters->skipped_entries;
      Log(LogLevel::kWarning, entry.faults->warning);
    }
    EntryChange change{IfLive(before, known), IfLive(after, &entry)};
    if (change.before != change.after) out.push_back(std::move(change));
  }
  if (before == nullptr) return;
  for (const DecodedEntry& entry : before->entries) {
    if (after != nullptr && after->Counterpart(entry) != nullptr) continue;
    if (LiveEntryPtr gone = IfLive(before, &entry)) out.push_back({.before = std::move(gone)});
  }
}

LiveEntryPtr PodMap::IfLive(const DecodedPod* pod, const DecodedEntry* entry) const {
  if (entry == nullptr || StateOf(*pod, settings_.include_not_ready) != PodState::kLive)
    return nullptr;
  // The only fault that leaves an entry its nodes is a cordon.
  return entry->faults && !settings_.include_cordoned ? nullptr : entry->nodes;
}

}  // namespace podreg::internal

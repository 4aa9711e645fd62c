#include "registry/read/view.h"

#include "client/base/status.h"
#include "registry/format/traffic.h"
#include "registry/read/liveness.h"
#include "watcher/cache/health_parts.h"

namespace podreg::internal {

// One store, read in one dialect. Its listener runs on that store's thread alone.
class View::EntryReader final : PodMap<LiveEntry>::Rules {
 public:
  EntryReader(std::shared_ptr<Store> store, Dialect dialect, const std::string& service,
              const RegistryOptions& options, NodeIndex& index, std::shared_ptr<Counters> counters)
      : dialect_(dialect),
        keys_(KeysOf(dialect)),
        only_annotation_(service.empty() ? "" : keys_.Annotation(KeyName(service))),
        include_not_ready_(options.include_not_ready),
        include_cordoned_(options.include_cordoned),
        index_(index),
        counters_(std::move(counters)),
        attachment_(std::move(store),
                    {.on_changes = [this](auto changes, auto cause) { Apply(changes, cause); },
                     .on_health = [this](const HealthReport& health) { CountFailure(health); }}) {}

  Store& store() const { return attachment_.store(); }

 private:
  bool IsLive(const Object& pod) const override {
    return StateOf(pod, include_not_ready_) == PodState::kLive;
  }

  AnnotationList FindEntries(const Object& pod) const override {
    AnnotationList entries = internal::FindEntries(pod, keys_);
    const Cordons cordons(pod);
    const auto unwanted = [&](uint32_t entry) {
      const std::string_view key = pod.annotations()[entry].first;
      return (!only_annotation_.empty() && key != only_annotation_) ||
             (!include_cordoned_ &&
              !cordons.On(key.substr(keys_.annotation_prefix.size())).empty());
    };
    entries.erase(std::ranges::remove_if(entries, unwanted).begin(), entries.end());
    return entries;
  }

  bool DecodesAlike(const Object& before, const Object& after) const override {
    const auto context = [](const Object& pod) {
      return std::tuple(pod.pod_ip(), pod.pod_second_ip(), pod.pod_restarts(), pod.pod_containers(),
                        pod.labels().Find(kZoneLabel));
    };
    return context(before) == context(after);
  }

  std::shared_ptr<const LiveEntry> Decode(const Object& pod, KeyValue annotation,
                                          bool new_text) override {
    const absl::StatusOr<PackedRecord*> record = ReadEntry(annotation, keys_, decoder_);
    if (!record.ok() && new_text) {
      ++counters_->skipped_entries;
      Log(LogLevel::kWarning, Cat("skipping ", annotation.first, " on pod ", pod.namespace_name(),
                                  "/", pod.name(), ": ", record.status().message()));
    }
    if (!record.ok() || !KeepLiveNodes(**record, pod).empty()) return nullptr;
    return factory_.Make(**record, pod, dialect_);
  }

  void Apply(std::span<const ObjectChange> changes, ChangeCause cause) {
    if (cause == ChangeCause::kEvent) ++counters_->events;
    if (cause == ChangeCause::kRelist) ++counters_->relists;
    if (cause == ChangeCause::kFirstList) pods_.Reserve(changes.size());
    EntryChanges<LiveEntry> entries;
    entries.reserve(changes.size());
    for (const ObjectChange& change : changes) pods_.Apply(change, entries);
    index_.Apply(entries);
  }

  void CountFailure(const HealthReport& health) {
    if (!health.synced() && !health.last_error.ok()) ++counters_->errors;
  }

  const Dialect dialect_;
  const DialectKeys& keys_;
  const std::string only_annotation_;
  const bool include_not_ready_;
  const bool include_cordoned_;
  NodeIndex& index_;
  const std::shared_ptr<Counters> counters_;
  PodMap<LiveEntry> pods_{*this};
  LiveEntryFactory factory_;
  RecordDecoder decoder_;
  // Last: it calls the listener at once, and must detach it first.
  Store::Attachment attachment_;
};

View::View() = default;
View::~View() = default;

absl::Status View::Start(PodAccess& pods, const RegistryOptions& options,
                         const std::string& service, const std::shared_ptr<Counters>& counters) {
  for (const Dialect dialect : options.dialects) {
    const DialectKeys& keys = KeysOf(dialect);
    if (!service.empty() && !keys.CheckName(service).ok()) continue;
    PODREG_ASSIGN_OR_RETURN(const auto stores,
                            pods.AcquireStores(keys.LabelSelector(KeyName(service))));
    for (const std::shared_ptr<Store>& store : stores) {
      readers_.push_back(
          std::make_unique<EntryReader>(store, dialect, service, options, index_, counters));
    }
  }
  return absl::OkStatus();
}

absl::Status View::WaitForSync(const CallOptions& call) const {
  if (synced_) return absl::OkStatus();
  for (const auto& reader : readers_) {
    PODREG_RETURN_IF_ERROR(AsServerFault(reader->store().WaitForSync(call)));
  }
  synced_ = true;
  return absl::OkStatus();
}

HealthReport View::health() const {
  HealthReport whole;
  for (const auto& reader : readers_) MergeHealth(reader->store().health(), whole);
  return whole;
}

std::vector<ObjectPtr> View::Pods() const {
  std::vector<ObjectPtr> pods;
  for (const auto& reader : readers_)
    std::ranges::move(reader->store().List(), std::back_inserter(pods));
  return pods;
}

}  // namespace podreg::internal

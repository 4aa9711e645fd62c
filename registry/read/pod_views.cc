#include "registry/read/pod_views.h"

#include <algorithm>
#include <list>

#include "client/base/deferred_log.h"
#include "client/base/status.h"
#include "registry/read/explain.h"
#include "watcher/cache/health_parts.h"

namespace podreg::internal {
namespace {

// An entry in a dialect that is not read is a common reason for a missing node. To say so
// takes no ports.
std::vector<Dialect> EveryDialect() { return {kEveryDialect.begin(), kEveryDialect.end()}; }

// Past it, an explanation goes without the pods that only the survey has.
constexpr Duration kSurveyPatience = std::chrono::seconds(5);

}  // namespace

class PodViews::PodView final : public View {
 public:
  explicit PodView(std::shared_ptr<Counters> counters) : counters_(std::move(counters)) {}
  // What it showed is no longer followed.
  ~PodView() override { ++counters_->revision; }

  absl::Status Add(PodAccess& pods, const PodQuery& query, const PodMap::Settings& settings) {
    const auto transform = [&] { return DecodingTransform(settings.dialects, settings.service); };
    PODREG_ASSIGN_OR_RETURN(const auto stores, pods.AcquireStores(query, transform));
    for (const std::shared_ptr<Store>& store : stores) maps_.emplace_back(store, settings);
    return absl::OkStatus();
  }

  absl::Status WaitForSync(const CallOptions& call) const override {
    if (synced_) return absl::OkStatus();
    for (const PodMap& map : maps_)
      PODREG_RETURN_IF_ERROR(AsServerFault(map.store().WaitForSync(call)));
    synced_ = true;
    return absl::OkStatus();
  }

  HealthReport health() const override {
    HealthReport whole;
    for (const PodMap& map : maps_) MergeHealth(map.store().health(), whole);
    return whole;
  }

  void List(std::vector<DecodedPodPtr>& out) const {
    for (const PodMap& map : maps_) map.List(out);
  }

 private:
  const std::shared_ptr<Counters> counters_;
  std::list<PodMap> maps_;
  mutable std::atomic<bool> synced_ = false;
};

absl::StatusOr<std::shared_ptr<View>> PodViews::Open(const std::string& service,
                                                     const std::shared_ptr<Counters>& counters) {
  auto view = std::make_shared<PodView>(counters);
  for (const Dialect dialect : options_.dialects) {
    const DialectFormat& keys = FormatOf(dialect);
    if (!service.empty() && !keys.CheckName(service).ok()) continue;
    PODREG_RETURN_IF_ERROR(view->Add(
        *pods_,
        {.label_selector = keys.LabelSelector(KeyName(service)), .ports = keys.reads_ports()},
        {.dialects = {dialect},
         .service = service,
         .include_not_ready = options_.include_not_ready,
         .include_cordoned = options_.include_cordoned,
         .index = &view->index(),
         .counters = counters}));
  }
  return view;
}

absl::Status PodViews::CheckName(std::string_view name) const {
  return CheckNameInAny(options_.dialects, name);
}

absl::StatusOr<std::vector<Explanation>> PodViews::Explain(std::string_view name,
                                                           ViewTable& views) {
  std::vector<DecodedPodPtr> decoded;
  if (name.empty()) {
    PODREG_ASSIGN_OR_RETURN(const std::shared_ptr<View> view, views.Hold("", {}));
    PODREG_ASSIGN_OR_RETURN(const std::shared_ptr<PodView> survey, Survey(views.counters()));
    if (view->health().synced()) {
      survey->WaitForSync({.deadline = After(std::min(options_.timeout, kSurveyPatience))})
          .IgnoreError();
    }
    // The view first: its entries win, so that they agree with lookups.
    static_cast<const PodView&>(*view).List(decoded);
    survey->List(decoded);
  } else {
    PodDecoder decoder(EveryDialect(), name);
    const auto decode = [&](const ObjectPtr& pod) -> ObjectPtr {
      return decoder.Decode(*pod, nullptr);
    };
    PODREG_ASSIGN_OR_RETURN(const std::vector<ObjectPtr> pods,
                            pods_->ListPods({.ports = AnyReadsPorts(options_.dialects)}, decode,
                                            {.deadline = After(options_.timeout)}));
    for (const ObjectPtr& pod : pods)
      decoded.push_back(std::static_pointer_cast<const DecodedPod>(pod));
  }
  return internal::Explain(decoded, name, options_);
}

absl::StatusOr<std::shared_ptr<PodViews::PodView>> PodViews::Survey(
    const std::shared_ptr<Counters>& counters) {
  const DeferredLog log;
  const MutexLock lock(mutex_);
  survey_expiry_ = After(options_.idle_timeout, options_.connection.clock->Now());
  if (survey_) return survey_;
  auto survey = std::make_shared<PodView>(counters);
  PODREG_RETURN_IF_ERROR(survey->Add(*pods_, {.ports = AnyReadsPorts(options_.dialects)},
                                     {.dialects = EveryDialect(), .counters = counters}));
  return survey_ = std::move(survey);
}

void PodViews::EndIdle() {
  // Declared first, so that its watches end after the lock is released.
  std::shared_ptr<PodView> ended;
  const MutexLock lock(mutex_);
  if (options_.connection.clock->Now() >= survey_expiry_) ended.swap(survey_);
}

}  // namespace podreg::internal

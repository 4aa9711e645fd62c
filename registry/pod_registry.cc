#include "registry/pod_registry.h"

#include <algorithm>
#include <set>

#include "client/base/status.h"
#include "registry/announcer.h"
#include "registry/liveness.h"
#include "registry/pod_edit.h"
#include "registry/result_feed.h"
#include "registry/view_table.h"
#include "registry/writer.h"

namespace podreg::internal {
namespace {

class ViewWatcher final : public Watcher::Source, public ResultFeed {
 public:
  ViewWatcher(std::shared_ptr<View> view, const WatchOptions& options)
      : name_(options.service), view_(std::move(view)) {
    view_->index().Attach(name_, options.replay, queue_);
  }

  ~ViewWatcher() override { ViewWatcher::Stop(); }

  absl::StatusOr<Result> Next(Deadline deadline) override {
    ResultBuffer buffer;
    PODREG_RETURN_IF_ERROR(queue_.Next(deadline, buffer));
    return std::move(buffer.result);
  }

  absl::StatusOr<const Result*> Borrow(Deadline deadline) override {
    PODREG_RETURN_IF_ERROR(queue_.Next(deadline, lent_));
    return &lent_.result;
  }

  void Stop() override {
    queue_.Stop();
    const std::lock_guard lock(mutex_);
    if (view_) std::exchange(view_, nullptr)->index().Detach(name_, queue_);
  }

 private:
  const std::string name_;
  ResultQueue queue_;
  ResultBuffer lent_;
  std::mutex mutex_;
  std::shared_ptr<View> view_;
};

class PodRegistry final : public Registry {
 public:
  PodRegistry(std::shared_ptr<PodAccess> pods, RegistryOptions options)
      : pods_(std::move(pods)), options_(std::move(options)), views_(pods_, options_) {}

  absl::Status Register(const Service& service) override { return Write({&service, 1}); }

  absl::Status RegisterAll(const std::vector<Service>& services) override {
    return Write(services);
  }

  absl::Status Deregister(const Service& service) override {
    return Annotate(Remove(service), Context("deregister", Quote(service.name)));
  }

  absl::StatusOr<Announcement> Announce(const Service& service) override {
    PODREG_RETURN_IF_ERROR(Annotate(CheckServices({&service, 1}, options_.dialects),
                                    Context("announce", Quote(service.name))));
    auto announcer = std::make_shared<Announcer>(pods_, options_, service);
    Announcement announcement(announcer);
    PODREG_RETURN_IF_ERROR(announcer->Start());
    for (const auto& earlier : AnnouncersOf(service.name)) earlier->Yield();
    const std::lock_guard lock(mutex_);
    announcers_.push_back(announcer);
    return announcement;
  }

  absl::StatusOr<Snapshot> GetService(std::string_view name) override { return views_.Get(name); }

  absl::StatusOr<std::vector<Service>> ListServices() override {
    PODREG_ASSIGN_OR_RETURN(const std::shared_ptr<View> view, views_.Hold("", {}));
    return view->index().List();
  }

  absl::StatusOr<Watcher> Watch(const WatchOptions& options) override {
    PODREG_ASSIGN_OR_RETURN(std::shared_ptr<ViewWatcher> watcher, StartWatcher(options));
    return Watcher(std::move(watcher));
  }

  absl::StatusOr<Subscription> Subscribe(const WatchOptions& options,
                                         std::function<void(const Result&)> callback) override {
    return SubscribeToFeed(*this, [&] { return StartWatcher(options); }, std::move(callback));
  }

  absl::Status WaitForSync(std::string_view name, const CallOptions& call) override {
    return views_.Hold(std::string(name), call).status();
  }

  HealthReport Health() override { return views_.Health(); }

  RegistryStats Stats() override { return views_.Stats(); }

  absl::StatusOr<std::vector<Explanation>> Explain(std::string_view name) override {
    std::vector<Explanation> claims;
    if (name.empty()) {
      PODREG_ASSIGN_OR_RETURN(const std::shared_ptr<View> view, views_.Hold("", {}));
      claims = view->Explain();
    } else {
      PODREG_ASSIGN_OR_RETURN(const std::vector<ObjectPtr> pods, pods_->ListPods(Call()));
      for (const ObjectPtr& pod : pods) ExplainInEveryDialect(*pod, name, claims);
    }
    std::ranges::sort(claims, {}, [](const Explanation& claim) {
      return std::tie(claim.namespace_name, claim.pod, claim.dialect, claim.service);
    });
    return claims;
  }

 private:
  CallOptions Call() const { return {.deadline = After(options_.timeout)}; }

  absl::StatusOr<std::shared_ptr<ViewWatcher>> StartWatcher(const WatchOptions& options) {
    PODREG_ASSIGN_OR_RETURN(std::shared_ptr<View> view,
                            views_.Hold(options.service, {.stop = options.stop}));
    return std::make_shared<ViewWatcher>(std::move(view), options);
  }

  std::string Context(std::string_view verb, std::string_view what) const {
    return Cat("cannot ", verb, " ", what, " on pod ", pods_->OwnPodName());
  }

  absl::Status Write(std::span<const Service> services) {
    const PodPlan plan = [&](const Object& pod) {
      return PlanRegister(pod, options_.dialects, services, "");
    };
    absl::Status status = CheckServices(services, options_.dialects);
    if (status.ok()) status = EditOwnPod(*pods_, plan, Call());
    return Annotate(status,
                    Context("register", services.size() == 1 ? Quote(services.front().name)
                                                             : Cat(services.size(), " services")));
  }

  absl::Status Remove(const Service& service) {
    if (service.name.empty()) return Invalid("the name is empty");
    const auto ours = AnnouncersOf(service.name);
    for (const auto& announcer : ours) announcer->Halt(After(options_.announce_timeout));
    bool announced = false;
    const PodPlan plan = [&](const Object& pod) {
      PodPatch patch = PlanDeregister(pod, options_.dialects, service, "");
      announced = announced || (!patch.empty() && IsAnnounced(pod, service.name));
      return patch;
    };
    PODREG_RETURN_IF_ERROR(EditOwnPod(*pods_, plan, Call()));
    if (announced && ours.empty()) {
      Log(LogLevel::kWarning,
          Cat("a process on pod ", pods_->OwnPodName(), " announced ", Quote(service.name),
              "; if it is still running, it will restore the entry"));
    }
    return absl::OkStatus();
  }

  bool IsAnnounced(const Object& pod, const std::string& name) const {
    return std::ranges::any_of(options_.dialects, [&](Dialect dialect) {
      const std::optional<Record> stored = StoredEntry(pod, dialect, name);
      return stored && stored->stamp && stored->stamp->restarts == pod.pod_restarts();
    });
  }

  // An entry in a dialect that is not read is a common reason for a missing node.
  void ExplainInEveryDialect(const Object& pod, std::string_view name,
                             std::vector<Explanation>& claims) const {
    for (const Dialect dialect : {Dialect::kGoMicro, Dialect::kMicroMu}) {
      const size_t first = claims.size();
      ExplainPod(pod, KeysOf(dialect), name, options_.include_not_ready, claims);
      if (std::ranges::count(options_.dialects, dialect) > 0) continue;
      for (Explanation& claim : std::span(claims).subspan(first)) {
        claim.live = false;
        claim.reason = Cat("this registry does not read the ", claim.dialect, " dialect");
      }
    }
  }

  std::vector<std::shared_ptr<Announcer>> AnnouncersOf(const std::string& name) {
    const std::lock_guard lock(mutex_);
    std::erase_if(announcers_, [](const auto& announcer) { return announcer.expired(); });
    std::vector<std::shared_ptr<Announcer>> found;
    for (const std::weak_ptr<Announcer>& weak : announcers_) {
      if (auto announcer = weak.lock(); announcer && announcer->name() == name) {
        found.push_back(std::move(announcer));
      }
    }
    return found;
  }

  const std::shared_ptr<PodAccess> pods_;
  const RegistryOptions options_;
  ViewTable views_;
  std::mutex mutex_;
  std::vector<std::weak_ptr<Announcer>> announcers_;
};

}  // namespace

absl::StatusOr<std::shared_ptr<Registry>> MakePodRegistry(std::shared_ptr<PodAccess> pods,
                                                          RegistryOptions options) {
  if (options.dialects.empty()) return Invalid("a registry needs at least one dialect");
  if (std::min({options.timeout, options.announce_timeout, options.idle_timeout}) <= Duration(0)) {
    return Invalid("timeout, announce_timeout and idle_timeout must be positive");
  }
  const std::set<Dialect> distinct(options.dialects.begin(), options.dialects.end());
  options.dialects.assign(distinct.begin(), distinct.end());
  return std::make_shared<PodRegistry>(std::move(pods), std::move(options));
}

}  // namespace podreg::internal

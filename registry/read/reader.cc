#include "registry/read/reader.h"

#include <algorithm>
#include <set>

#include "client/base/fork.h"
#include "client/base/mutex.h"
#include "client/base/status.h"

namespace podreg::internal {
namespace {

class ViewWatcher final : public Watcher::Source {
 public:
  ViewWatcher(std::shared_ptr<View> view, const WatchOptions& options)
      : name_(options.service), view_(std::move(view)) {
    view_->index().Attach(options, queue_);
  }

  ~ViewWatcher() override { ViewWatcher::Stop(); }

  absl::StatusOr<Result> Next(Deadline deadline) override { return NextResult(queue_, deadline); }

  void Stop() override {
    if (origin_.forked()) return;
    queue_.Stop();
    const MutexLock lock(mutex_);
    if (view_) std::exchange(view_, nullptr)->index().Detach(name_, queue_);
  }

 private:
  const Origin origin_;
  const std::string name_;
  NodeQueue queue_;
  Mutex mutex_;
  std::shared_ptr<View> view_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace

absl::StatusOr<std::vector<Service>> Reader::ListServices() {
  PODREG_ASSIGN_OR_RETURN(const std::shared_ptr<View> view, views_.Hold("", {}));
  return view->index().List();
}

absl::StatusOr<Watcher> Reader::Watch(const WatchOptions& options) {
  PODREG_ASSIGN_OR_RETURN(auto view, views_.Hold(options.service, {.stop = options.stop}));
  Watcher watcher(MakeForkSafe<ViewWatcher>(std::move(view), options));
  if (options.service.empty()) views_.EndNamedViews(options.stop);
  return watcher;
}

absl::Status Reader::WaitForSync(std::string_view name, const CallOptions& call) {
  return views_.Hold(std::string(name), call).status();
}

absl::Status CheckOptions(RegistryOptions& options) {
  if (options.dialects.empty()) return Invalid("a registry needs at least one dialect");
  if (std::min({options.timeout, options.announce_timeout, options.idle_timeout}) <= Duration(0)) {
    return Invalid("timeout, announce_timeout and idle_timeout must be positive");
  }
  const std::set<Dialect> distinct(options.dialects.begin(), options.dialects.end());
  options.dialects.assign(distinct.begin(), distinct.end());
  return absl::OkStatus();
}

}  // namespace podreg::internal

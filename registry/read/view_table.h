// Which view serves each name. Views start on demand and end when idle.
#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "absl/container/flat_hash_map.h"
#include "client/base/mutex.h"
#include "client/base/worker.h"
#include "registry/policy/book.h"
#include "registry/read/view.h"

namespace podreg::internal {

// Thread-safe. The empty name stands for the view of every service.
class ViewTable {
 public:
  ViewTable(std::shared_ptr<ViewSource> source, RegistryOptions options)
      : source_(std::move(source)), options_(std::move(options)) {}

  // As GetService, or with Reach::kPlan as GetForCalls.
  absl::StatusOr<Snapshot> Get(std::string_view name, Reach reach, const CallOptions& call = {});

  // Waits for the first sync, and with Reach::kPlan for the policies. While the result is held,
  // this index goes on serving the name, so that a name's results and snapshots agree.
  absl::StatusOr<std::shared_ptr<Index>> Open(const std::string& name, const CallOptions& call,
                                              Reach reach = Reach::kLookup);
  // For a server of every service. It does not wait, but the index is starting until it has the
  // policies too.
  absl::StatusOr<std::shared_ptr<Index>> StartAll();
  // From now on every view has the policies, until the last view ends. Null if the source brings
  // them.
  absl::StatusOr<std::shared_ptr<PolicyBook>> StartPolicies();
  // Null unless it has been started.
  std::shared_ptr<View> ViewOfAll();

  // Call it once a watcher of every service is attached. While there is one, its view serves every
  // name, so that no lookup is behind its results.
  void EndNamedViews(const std::stop_token& stop);

  absl::Status CheckName(std::string_view name) const;
  const ViewSource& source() const { return *source_; }
  const NamespaceScope& namespaces() const { return source_->namespaces; }
  const RegistryOptions& options() const { return options_; }
  HealthReport Health();
  RegistryStats Stats();
  const std::shared_ptr<Counters>& counters() const { return counters_; }

 private:
  // Which view serves one name.
  struct Binding {
    std::shared_ptr<View> view{};
    bool has_own_view = false;
    std::optional<Snapshot> snapshot{};
    Deadline last_used{};
    // Each lease shares it.
    std::shared_ptr<const void> token = std::make_shared<char>();

    // The view, as a pointer that also keeps this binding in the table.
    std::shared_ptr<View> Lease() const;
    bool leased() const { return token.use_count() > 1; }
  };

  absl::StatusOr<Snapshot> Rebuild(const std::string& name, Reach reach, const CallOptions& call);
  // For a source that brings the policies. A PolicyBook speaks for itself.
  void SayIfOutdated(const Snapshot& snapshot);
  // These give a lease. The first waits for the first sync.
  absl::StatusOr<std::shared_ptr<Index>> AcquireSynced(const std::string& name, Reach reach,
                                                       const CallOptions& call);
  absl::StatusOr<std::shared_ptr<Index>> Acquire(const std::string& name);
  absl::StatusOr<std::shared_ptr<View>> Bind(const std::string& name)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  absl::StatusOr<std::shared_ptr<PolicyBook>> StartPoliciesLocked()
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  bool EveryServiceIsWatched() const ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void ReleaseIfEmpty(const std::string& name);
  void EndIdleViews();
  std::map<std::string, std::shared_ptr<View>> OwnViews();
  const Clock& clock() const { return *options_.connection.clock; }

  const std::shared_ptr<ViewSource> source_;
  const RegistryOptions options_;
  const std::shared_ptr<Counters> counters_ = std::make_shared<Counters>();
  std::atomic<bool> has_said_outdated_ = false;

  Mutex mutex_;
  absl::flat_hash_map<std::string, Binding> bindings_ ABSL_GUARDED_BY(mutex_);
  size_t named_views_ ABSL_GUARDED_BY(mutex_) = 0;
  std::weak_ptr<PolicyBook> policies_ ABSL_GUARDED_BY(mutex_);
  bool lookups_wait_for_policies_ ABSL_GUARDED_BY(mutex_) = false;
  bool janitor_started_ ABSL_GUARDED_BY(mutex_) = false;
  Worker janitor_;
};

}  // namespace podreg::internal

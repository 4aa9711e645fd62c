// The reading half of a built-in registry, over any source of views.
#pragma once

#include <map>
#include <memory>
#include <string_view>
#include <vector>

#include "podreg/registry/registry.h"
#include "registry/policy/stored_policy.h"
#include "registry/read/view_table.h"

namespace podreg::internal {

// A backend derives from it, and adds the writes.
class IndexedRegistry : public Registry {
 public:
  // `open` makes another registry of the same kind. It may be empty if the source names no
  // namespace.
  IndexedRegistry(std::shared_ptr<ViewSource> source, const RegistryOptions& options,
                  BackendFactory open)
      : views_(std::move(source), options), open_(std::move(open)) {}

  absl::StatusOr<Snapshot> GetService(std::string_view name) final {
    return views_.Get(name, Reach::kLookup);
  }
  absl::StatusOr<Snapshot> GetForCalls(std::string_view name, const CallOptions& call = {}) final {
    return views_.Get(name, Reach::kPlan, call);
  }
  // A backend whose source has no Services must override these.
  absl::StatusOr<Policy> GetPolicy(std::string_view name,
                                   const PolicyOptions& options = {}) override;
  absl::StatusOr<PolicyOutcome> ChangePolicy(std::string_view name, const PolicyChange& change,
                                             const PolicyOptions& options = {}) override;
  NamespaceScope Namespaces() final { return views_.namespaces(); }
  absl::StatusOr<std::shared_ptr<Registry>> OpenNamespace(const std::string& name) final;
  absl::StatusOr<std::vector<Service>> ListServices() final { return ListMatching({}); }
  absl::StatusOr<Watcher> Watch(const WatchOptions& options) final {
    return WatchMatching(options, {});
  }
  absl::Status WaitForSync(std::string_view name, const CallOptions& call) final;
  HealthReport Health() override { return views_.Health(); }
  RegistryStats Stats() final { return views_.Stats(); }
  std::string Position() final;
  bool HasReached(std::string_view position, Deadline since) final;

  // The matching nodes of the target's service, or of every service if it names none.
  absl::StatusOr<std::vector<Service>> ListMatching(const Target& target);

  // As Watch, but a node that starts to match is created, and one that stops is deleted, with the
  // last value that matched.
  absl::StatusOr<Watcher> WatchMatching(const WatchOptions& options, const Filter& filter);

  absl::Status CheckServiceName(std::string_view name) const { return views_.CheckName(name); }

  // The index of every service. It does not wait for the first sync.
  absl::StatusOr<std::shared_ptr<Index>> StartIndex() { return views_.StartAll(); }
  absl::StatusOr<std::shared_ptr<PolicyBook>> StartPolicies() { return views_.StartPolicies(); }

 protected:
  HealthReport HealthWith(const HealthReport& writing) {
    HealthReport whole = views_.Health();
    if (!writing.synced()) MergeHealth(writing, whole);
    return whole;
  }

  ViewTable views_;

 private:
  absl::StatusOr<StoredPolicy> PolicyOf(std::string_view name, const PolicyOptions& options);

  const BackendFactory open_;
  Mutex mutex_;
  // By namespace. Each lasts while something uses it.
  std::map<std::string, std::weak_ptr<Registry>> others_ ABSL_GUARDED_BY(mutex_);
};

// `read` is as ScopedNamespaces gives it. `own` is this process's namespace, or empty.
NamespaceScope ScopeOf(std::vector<std::string> read, const std::string& own);

// InvalidArgument if no backend can work with them. It sorts the dialects, and drops repeats.
absl::Status CheckOptions(RegistryOptions& options);

}  // namespace podreg::internal

#include "registry/read/indexed_registry.h"

#include <algorithm>
#include <set>

#include "client/base/status.h"
#include "client/scope.h"
#include "registry/api/other_reader.h"
#include "registry/read/watchers.h"
#include "registry/sources/memory_pods.h"
#include "registry/state/snapshot_control.h"

namespace podreg::internal {

absl::StatusOr<std::vector<Service>> IndexedRegistry::ListMatching(const Target& target) {
  PODREG_ASSIGN_OR_RETURN(const std::shared_ptr<Index> index, views_.Open(target.service, {}));
  if (const auto sight = index->sight())
    PODREG_RETURN_IF_ERROR(sight->Check(views_.namespaces().read, target.service));
  std::vector<Service> services;
  for (const Snapshot& snapshot :
       SnapshotControl::MakeEach(index->States(target.service), index->liveness())) {
    std::ranges::move(Select(snapshot, target.filter), std::back_inserter(services));
  }
  return services;
}

absl::StatusOr<std::shared_ptr<Registry>> IndexedRegistry::OpenNamespace(const std::string& name) {
  if (!open_) return Registry::OpenNamespace(name);
  PODREG_RETURN_IF_ERROR(CheckName("namespace", name));
  const MutexLock lock(mutex_);
  if (std::shared_ptr<Registry> other = others_[name].lock()) return other;
  std::erase_if(others_, [](const auto& one) { return one.second.expired(); });
  RegistryOptions options = views_.options();
  options.namespaces = {name};
  PODREG_ASSIGN_OR_RETURN(std::shared_ptr<Registry> other, open_(options));
  others_[name] = other;
  return other;
}

absl::StatusOr<Watcher> IndexedRegistry::WatchMatching(const WatchOptions& options,
                                                       const Filter& filter) {
  PODREG_ASSIGN_OR_RETURN(const auto index,
                          views_.Open(options.service, {.stop = options.stop},
                                      options.for_calls ? Reach::kPlan : Reach::kLookup));
  // A plan says why by itself, and must hear when the service is opened.
  if (const auto sight = index->sight(); sight && !options.for_calls)
    PODREG_RETURN_IF_ERROR(sight->Check(views_.namespaces().read, options.service));
  Watcher watcher = WatchIndex(index, options, filter);
  if (options.service.empty()) views_.EndNamedViews(options.stop);
  return watcher;
}

absl::Status IndexedRegistry::WaitForSync(std::string_view name, const CallOptions& call) {
  return views_.Open(std::string(name), call).status();
}

absl::StatusOr<StoredPolicy> IndexedRegistry::PolicyOf(std::string_view name,
                                                       const PolicyOptions& options) {
  PODREG_RETURN_IF_ERROR(views_.CheckName(name));
  std::string home = options.namespace_name.empty() ? Namespaces().home : options.namespace_name;
  if (home == kAllNamespaces)
    return Invalid("a policy is in one namespace, and it is not known which; name it");
  if (home.empty()) home = kMemoryNamespace;
  PODREG_RETURN_IF_ERROR(CheckName("namespace", home));
  return StoredPolicy(*views_.source().services, home, std::string(name), options.call,
                      views_.options().timeout);
}

absl::StatusOr<Policy> IndexedRegistry::GetPolicy(std::string_view name,
                                                  const PolicyOptions& options) {
  PODREG_ASSIGN_OR_RETURN(StoredPolicy stored, PolicyOf(name, options));
  return stored.Read();
}

absl::StatusOr<PolicyOutcome> IndexedRegistry::ChangePolicy(std::string_view name,
                                                            const PolicyChange& change,
                                                            const PolicyOptions& options) {
  PODREG_ASSIGN_OR_RETURN(StoredPolicy stored, PolicyOf(name, options));
  PODREG_ASSIGN_OR_RETURN(
      const auto other, OtherReader(*this, {.filter = {.namespace_name = options.namespace_name}}));
  return stored.Change(change, options,
                       [&] { return (other ? *other : *this).GetForCalls(name, options.call); });
}

std::string IndexedRegistry::Position() {
  const std::shared_ptr<View> all = views_.ViewOfAll();
  return all ? all->index.positions().Text() : "";
}

bool IndexedRegistry::HasReached(std::string_view position, Deadline since) {
  const std::shared_ptr<View> all = views_.ViewOfAll();
  return !all || all->index.positions().HasReached(position, since);
}

NamespaceScope ScopeOf(std::vector<std::string> read, const std::string& own) {
  std::string home = own.empty() && !read.empty() ? kAllNamespaces : own;
  if (read.size() == 1 && read.front() != kAllNamespaces) home = read.front();
  return {std::move(read), std::move(home)};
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

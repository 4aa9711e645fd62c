// The policies in a registry's namespaces, kept up to date for its indexes.
#pragma once

#include <atomic>
#include <list>
#include <map>
#include <memory>
#include <set>
#include <string>

#include "registry/policy/holders.h"
#include "registry/state/index.h"

namespace podreg::internal {

// Without the right to read a namespace's Services, it keeps the policies that it had there, says
// so once, and counts as synced. Thread-safe.
class PolicyBook : public std::enable_shared_from_this<PolicyBook> {
 public:
  // A namespace and a name.
  using ServiceKey = std::pair<std::string, std::string>;

  // It does not wait for the first sync.
  static absl::StatusOr<std::shared_ptr<PolicyBook>> Open(ServiceAccess& services);

  // Gives the states of `index` their policies, and keeps this book open, while the result is held.
  // The index is stale when the book is. If it `waits`, it is starting when the book is too.
  std::shared_ptr<void> Serve(Index& index, bool waits);

  // Once it is OK, every state of every index has its policy.
  absl::Status WaitForSync(const CallOptions& call) const { return health_.WaitForSync(call); }

  // Null if the namespace's are not known.
  PolicyPtr Find(std::string_view namespace_name, std::string_view name) const;
  // Those that Services hold in a namespace, which may be kAllNamespaces.
  std::map<ServiceKey, PolicyPtr> In(const std::string& namespace_name) const;
  // It has grown by the time that those two give something else.
  uint64_t revision() const { return revision_; }

 private:
  // What one store says.
  struct Section {
    size_t source;
    std::shared_ptr<WatchPosition> position;
    std::map<ServiceKey, std::vector<HolderPtr>> holders{};
    std::map<ServiceKey, PolicyPtr> policies{};
    // That of every other service. Null until the store has synced, or has been refused.
    PolicyPtr fallback{};
  };

  struct Served {
    Index& index;
    size_t source;
    bool waits;
  };

  void OnChanges(const std::string& scope, std::span<const HolderStore::Change> changes);
  void OnHealth(const std::string& scope, HealthReport health);
  // Returns whether that has changed the policies.
  bool SetOutdated(const std::string& scope, const std::string& outdated);
  static void Reread(const ServiceKey& key, Section& section);
  static void Report(HealthReport health, const Served& served);

  // Held from a change until every index has it. Taken before an index's locks.
  Mutex publish_mutex_;
  std::list<Served> served_ ABSL_GUARDED_BY(publish_mutex_);
  SourceHealth health_;

  // Taken after an index's lock for edits.
  mutable Mutex mutex_;
  // By namespace, which may be kAllNamespaces.
  std::map<std::string, Section, std::less<>> sections_ ABSL_GUARDED_BY(mutex_);

  std::atomic<uint64_t> revision_ = 0;

  std::list<HolderStore::Attachment> attachments_;
};

}  // namespace podreg::internal

// Register, resolve and watch services.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "podreg/client/log.h"
#include "podreg/registry/announcement.h"
#include "podreg/registry/calls.h"
#include "podreg/registry/options.h"
#include "podreg/registry/policy.h"
#include "podreg/registry/service.h"
#include "podreg/registry/snapshot.h"
#include "podreg/registry/watcher.h"
#include "podreg/watcher/health.h"
#include "podreg/watcher/subscription.h"

namespace podreg {

// One pod's entry for a service, and whether readers see it.
struct Explanation {
  // For an entry that cannot be read, the name as its key spells it.
  std::string service{};
  std::string namespace_name{};
  std::string pod{};
  std::string dialect{};
  bool live = false;
  std::string reason{};
  // Those of its nodes, live or not, if the backend has them.
  std::vector<std::string> addresses{};
};

// Counters run from the registry's start, over all its watches.
struct RegistryStats {
  uint64_t events = 0;
  // Lists after a watch's first.
  uint64_t relists = 0;
  // Failed lists and watches.
  uint64_t errors = 0;
  // Annotations that were not a valid service.
  uint64_t skipped_entries = 0;
  // Zero unless the view is stale.
  Duration stale_for{};
  // For the services that the running watches cover.
  std::map<std::string, size_t> nodes_per_service{};
  // It grows after anything that may change what ListServices or Explain("") gives, and has grown
  // once you hold a result of that change. Always 0 with a backend of your own.
  uint64_t revision = 0;
};

// Which namespaces a registry reads. A backend that cannot tell leaves both empty.
struct NamespaceScope {
  // kAllNamespaces stands for all.
  std::vector<std::string> read{};
  // That of a target which names none: the only one that is read, else this process's own. It is
  // kAllNamespaces if several are read and that is not known.
  std::string home{};

  bool Reads(std::string_view namespace_name) const;
};

// Thread-safe, and owned through std::shared_ptr. Its handles may outlive it.
//
// A backend implements the first five functions. The others have defaults that are built on those.
class Registry : public std::enable_shared_from_this<Registry> {
 public:
  virtual ~Registry() = default;

  // Replaces this pod's entry for the service's name. The entry stays until it is deregistered or
  // the pod is gone, even if this process crashes; Announce has no such gap. Nothing is written
  // when the result is InvalidArgument, or AlreadyExists (another name holds the key).
  virtual absl::Status Register(const Service& service) = 0;

  // Removes the given nodes from this pod's entry, or all if none is given, and ends this
  // registry's announcement of the name. Only the name and the nodes' ids count, and not the
  // version. An absent entry or node is no error.
  virtual absl::Status Deregister(const Service& service) = 0;

  // Until the name's watch has synced once, it blocks: up to that sync, a failed attempt, whose
  // cause it returns, or RegistryOptions::timeout. From then on it answers from memory, also during
  // an outage. NotFound means that no node is live.
  virtual absl::StatusOr<Snapshot> GetService(std::string_view name) = 0;

  // Every version of every service, sorted by name and version.
  virtual absl::StatusOr<std::vector<Service>> ListServices() = 0;

  // Blocks as GetService does. InvalidArgument for a name that no service can have.
  virtual absl::StatusOr<Watcher> Watch(const WatchOptions& options) = 0;

  // Starts the watch for `name`, or for ListServices if it is empty, and blocks as Watch does, but
  // no longer than `call` allows. After an error the watch goes on trying, so ask again. The
  // default makes one lookup, and ignores `call`.
  virtual absl::Status WaitForSync(std::string_view name, const CallOptions& call = {});

  // Registers several services. The built-in backends refuse all if they refuse one.
  virtual absl::Status RegisterAll(const std::vector<Service>& services);

  // Keeps the service registered while the result lives. The entry expires if the container
  // restarts, and is restored if something removes it. A refusal is an error. If the server cannot
  // be reached, the announcement is returned as pending and goes through when it can. A pod holds
  // one entry for each name, so this replaces an earlier announcement of it.
  virtual absl::StatusOr<Announcement> Announce(const Service& service);

  // Watch, with a callback that runs on the subscription's thread.
  virtual absl::StatusOr<Subscription> Subscribe(const WatchOptions& options,
                                                 std::function<void(const Result&)> callback);

  // The worst of the running watches; with none, it is synced. It is stale too while an
  // announcement is pending or has failed. A readiness probe wants WaitForSync.
  virtual HealthReport Health();

  virtual RegistryStats Stats();

  // Each pod's entry for `name`, from a fresh list of all pods, so that it finds a missing label
  // too. With an empty name, every entry of every pod, from a watch that ends when it is idle.
  virtual absl::StatusOr<std::vector<Explanation>> Explain(std::string_view name);

  // As GetService, for MakePlan: the snapshot has the service's policy, so the first call waits for
  // a watch on Services too, but no longer than `call` allows. The snapshot is empty, and not
  // NotFound, while the service has pods that are not live: a plan may call some of those.
  virtual absl::StatusOr<Snapshot> GetForCalls(std::string_view name, const CallOptions& call = {});

  // The service's policy, which has no holder if there is none. It lists the namespace's Services,
  // unless podregd has it. The default gives Unimplemented.
  virtual absl::StatusOr<Policy> GetPolicy(std::string_view name,
                                           const PolicyOptions& options = {});

  // Changes it, and creates a Service to hold it if there is none. A change that another overtakes
  // is made again on top of that. Nothing is written when the result is InvalidArgument: for a
  // value that cannot be read, and without `force` for a change that leaves no node to call, or
  // that the load limit would cut. The default gives Unimplemented.
  virtual absl::StatusOr<PolicyOutcome> ChangePolicy(std::string_view name,
                                                     const PolicyChange& change,
                                                     const PolicyOptions& options = {});

  // Where selectors and plugins count their calls. Null unless it reads through podregd.
  virtual std::shared_ptr<CallSink> Calls() { return nullptr; }

  virtual NamespaceScope Namespaces() { return {}; }

  // A registry with the same options, for a namespace that this one does not read. It sends no
  // request. The default gives Unimplemented.
  virtual absl::StatusOr<std::shared_ptr<Registry>> OpenNamespace(const std::string& name);

  // For a server with replicas, so that a client which moves between them never goes back in time.
  // The first says where the watch of every service stands: at least as far as anything read from
  // it before. It is safe in a URL, and empty if that is not known. The second says whether
  // anything read from now on is at least as new as another replica's `position`, which a client
  // brought at `since`. While it is not, ask again: a position that a restored etcd has lost comes
  // to count as reached. Neither blocks.
  virtual std::string Position() { return ""; }
  virtual bool HasReached(std::string_view /*position*/, Deadline /*since*/) { return true; }
};

// `backend` is "kubernetes", "services", "memory", or one that was added. It sends no request.
// Thread-safe.
absl::StatusOr<std::shared_ptr<Registry>> OpenRegistry(std::string_view backend,
                                                       const RegistryOptions& options = {});

using BackendFactory =
    std::function<absl::StatusOr<std::shared_ptr<Registry>>(const RegistryOptions&)>;

// Makes a backend known to OpenRegistry. AlreadyExists if the name is taken. Thread-safe.
absl::Status AddBackend(const std::string& name, BackendFactory factory);

}  // namespace podreg

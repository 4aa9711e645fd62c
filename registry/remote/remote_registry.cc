#include "registry/remote/remote_registry.h"

#include "absl/strings/ascii.h"
#include "client/base/file.h"
#include "client/base/fork.h"
#include "client/base/status.h"
#include "client/scope.h"
#include "registry/api/other_reader.h"
#include "registry/dialects/dialect.h"
#include "registry/remote/call_reporter.h"
#include "registry/remote/link.h"
#include "registry/state/snapshot_control.h"

namespace podreg::internal {
namespace {

// A name costs no watch here, so this only keeps callers from growing the table without end.
constexpr size_t kMaxNamedViews = 1000;

// Empty outside a pod.
absl::StatusOr<std::string> OwnNamespace(const RegistryOptions& options) {
  std::string name = options.pod_namespace.empty() ? Env("POD_NAMESPACE") : options.pod_namespace;
  if (!name.empty() || Env("KUBERNETES_SERVICE_HOST").empty()) return name;
  name = ReadFile(options.connection.service_account_dir + "/namespace").value_or("");
  absl::StripAsciiWhitespace(&name);
  if (!name.empty()) return name;
  return Invalid(
      "cannot tell this pod's namespace, as it mounts no service account: set POD_NAMESPACE, or "
      "name the namespaces to read (-n)");
}

absl::StatusOr<std::vector<std::string>> NamespacesToRead(const RegistryOptions& options) {
  std::set<std::string> names(options.namespaces.begin(), options.namespaces.end());
  if (names.contains(kAllNamespaces)) return std::vector<std::string>{kAllNamespaces};
  if (names.empty() || names.erase("") > 0) {
    PODREG_ASSIGN_OR_RETURN(const std::string own, OwnNamespace(options));
    if (own.empty()) return std::vector<std::string>();
    names.insert(own);
  }
  for (const std::string& name : names) PODREG_RETURN_IF_ERROR(CheckName("namespace", name));
  return std::vector(names.begin(), names.end());
}

class RemoteViews final : public ViewSource {
 public:
  RemoteViews(DaemonClient daemon, const RegistryOptions& options)
      : ViewSource(ScopeOf(daemon.scope().namespaces, OwnNamespace(options).value_or("")),
                   daemon.scope().namespaces.empty()
                       ? "in the namespaces that podregd serves"
                       : DescribeNamespaces(daemon.scope().namespaces),
                   1, nullptr),
        daemon_(std::move(daemon)) {}

  absl::StatusOr<Feeds> Feed(Index& index, const std::string& service) override {
    const MutexLock lock(mutex_);
    std::shared_ptr<Link> link = link_.lock();
    if (!link) {
      link = std::make_shared<Link>(daemon_, index.counters());
      PODREG_RETURN_IF_ERROR(link->Start());
      link_ = link;
    }
    return Feeds{link->Follow(service, index)};
  }

  absl::Status CheckName(std::string_view name) const override {
    return CheckNameInAny(daemon_.scope().dialects, name);
  }

 private:
  const DaemonClient daemon_;
  Mutex mutex_;
  // It ends with the last view.
  std::weak_ptr<Link> link_ ABSL_GUARDED_BY(mutex_);
};

class RemoteRegistry final : public IndexedRegistry {
 public:
  RemoteRegistry(const DaemonClient& daemon, const RegistryOptions& options,
                 BackendFactory open_writer)
      : IndexedRegistry(std::make_shared<RemoteViews>(daemon, options), options,
                        [open_writer](const RegistryOptions& other) {
                          return MakeRemoteRegistry(other, open_writer);
                        }),
        daemon_(daemon),
        calls_(MakeForkSafe<CallReporter>(daemon)),
        options_(options),
        open_writer_(std::move(open_writer)) {}

  absl::Status Register(const Service& service) override {
    PODREG_ASSIGN_OR_RETURN(const auto writer, OpenWriter());
    return writer->Register(service);
  }
  absl::Status RegisterAll(const std::vector<Service>& services) override {
    PODREG_ASSIGN_OR_RETURN(const auto writer, OpenWriter());
    return writer->RegisterAll(services);
  }
  absl::Status Deregister(const Service& service) override {
    PODREG_ASSIGN_OR_RETURN(const auto writer, OpenWriter());
    return writer->Deregister(service);
  }
  absl::StatusOr<Announcement> Announce(const Service& service) override {
    PODREG_ASSIGN_OR_RETURN(const auto writer, OpenWriter());
    return writer->Announce(service);
  }

  // podregd sends the policy of a service that has a pod, and reading that takes no rights.
  absl::StatusOr<Policy> GetPolicy(std::string_view name,
                                   const PolicyOptions& options = {}) override {
    const Target target{std::string(name), {.namespace_name = options.namespace_name}};
    PODREG_ASSIGN_OR_RETURN(const auto other, OtherReader(*this, target));
    const Snapshot found =
        (other ? *other : *this).GetForCalls(name, options.call).value_or(Snapshot());
    const Snapshot at_home =
        SnapshotControl::Narrowed(found, SnapshotControl::HomeFor(found, target));
    const ServiceState* state = SnapshotControl::StateOf(at_home);
    if (state != nullptr && state->policy->outdated.empty()) return *state->policy;
    PODREG_ASSIGN_OR_RETURN(const auto writer,
                            OpenWriter("podregd gives no policy for this service, which takes a "
                                       "pod of it, so the API server is asked"));
    return writer->GetPolicy(name, options);
  }
  absl::StatusOr<PolicyOutcome> ChangePolicy(std::string_view name, const PolicyChange& change,
                                             const PolicyOptions& options = {}) override {
    PODREG_ASSIGN_OR_RETURN(const auto writer, OpenWriter());
    return writer->ChangePolicy(name, change, options);
  }

  std::shared_ptr<CallSink> Calls() override { return calls_; }

  HealthReport Health() override {
    MutexLock lock(mutex_);
    const std::shared_ptr<Registry> writer = writer_;
    lock.Unlock();
    return HealthWith(writer ? writer->Health() : HealthReport());
  }

  absl::StatusOr<std::vector<Explanation>> Explain(std::string_view name) override {
    return daemon_.Explain(name, After(options_.timeout));
  }

 private:
  absl::StatusOr<std::shared_ptr<Registry>> OpenWriter(
      const char* why = "a write goes to the API server, and not through podregd") {
    const MutexLock lock(mutex_);
    if (writer_) return writer_;
    absl::StatusOr<std::shared_ptr<Registry>> opened = open_writer_(options_);
    PODREG_RETURN_IF_ERROR(Annotate(opened.status(), why));
    return writer_ = *std::move(opened);
  }

  const DaemonClient daemon_;
  const std::shared_ptr<CallSink> calls_;
  const RegistryOptions options_;
  const BackendFactory open_writer_;
  Mutex mutex_;
  std::shared_ptr<Registry> writer_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace

absl::StatusOr<std::shared_ptr<IndexedRegistry>> MakeRemoteRegistry(RegistryOptions options,
                                                                    BackendFactory open_writer) {
  PODREG_RETURN_IF_ERROR(CheckOptions(options));
  if (options.client) options.connection = options.client->options();
  options.max_named_views = kMaxNamedViews;
  StreamScope scope{.dialects = options.dialects,
                    .include_not_ready = options.include_not_ready,
                    .include_cordoned = options.include_cordoned};
  PODREG_ASSIGN_OR_RETURN(scope.namespaces, NamespacesToRead(options));
  PODREG_ASSIGN_OR_RETURN(const DaemonClient daemon,
                          DaemonClient::Make(options.daemon, std::move(scope), options.connection));
  return MakeForkSafe<RemoteRegistry>(daemon, options, std::move(open_writer));
}

}  // namespace podreg::internal

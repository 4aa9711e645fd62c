#include "registry/sources/api_server_pods.h"

#include "absl/strings/str_join.h"
#include "client/base/json.h"
#include "client/base/mutex.h"
#include "client/base/status.h"
#include "client/scope.h"
#include "watcher/cache/pool.h"

namespace podreg::internal {
namespace {

struct OwnPod {
  std::string name;
  // Where the name came from, for messages.
  std::string source;
  std::string namespace_name;
  std::string uid;
};

OwnPod FindOwnPod(const RegistryOptions& options) {
  OwnPod pod{.name = Env("POD_NAME"),
             .source = "POD_NAME",
             .namespace_name = Env("POD_NAMESPACE"),
             .uid = Env("POD_UID")};
  if (pod.name.empty()) {
    pod.name = Env("HOSTNAME");
    pod.source = "HOSTNAME";
  }
  if (pod.namespace_name.empty()) pod.namespace_name = options.client->default_namespace();
  // POD_UID speaks of the pod that the environment names, and of no other.
  if (!options.pod.empty()) {
    if (pod.name != options.pod) pod.uid.clear();
    pod.name = options.pod;
    pod.source = "the pod option, --pod";
  }
  if (!options.pod_namespace.empty()) {
    if (pod.namespace_name != options.pod_namespace) pod.uid.clear();
    pod.namespace_name = options.pod_namespace;
  }
  return pod;
}

std::string MergePatch(const Object& current, const PodPatch& patch) {
  JsonWriter out;
  out.BeginObject().Key("metadata").BeginObject();
  out.Field("uid", current.uid()).Field("resourceVersion", current.resource_version());
  for (const auto& [section, changes] :
       {std::pair{"labels", &patch.labels}, {"annotations", &patch.annotations}}) {
    if (changes->empty()) continue;
    out.Key(section).BeginObject();
    for (const auto& [key, value] : *changes) value ? out.Field(key, *value) : out.Key(key).Null();
    out.EndObject();
  }
  return out.EndObject().EndObject().str();
}

class ApiServerPods final : public PodAccess {
 public:
  ApiServerPods(const RegistryOptions& options, std::vector<std::string> namespaces)
      : client_(options.client),
        namespaces_(std::move(namespaces)),
        own_(FindOwnPod(options)),
        pinned_uid_(own_.uid) {}

  absl::StatusOr<std::vector<std::shared_ptr<Store>>> AcquireStores(
      const std::string& label_selector) override {
    std::vector<std::shared_ptr<Store>> stores;
    for (const std::string& name : namespaces_) {
      const Query query{
          .resource = Resource::Pods(), .namespace_name = name, .label_selector = label_selector};
      PODREG_ASSIGN_OR_RETURN(stores.emplace_back(), AcquireInformer(client_, query));
    }
    return stores;
  }

  absl::StatusOr<std::vector<ObjectPtr>> ListPods(const CallOptions& call) override {
    std::vector<ObjectPtr> all;
    for (const std::string& name : namespaces_) {
      PODREG_ASSIGN_OR_RETURN(const auto pods,
                              List({.resource = Resource::Pods(), .namespace_name = name}, call));
      all.insert(all.end(), pods.begin(), pods.end());
    }
    return all;
  }

  std::string DescribeScope() const override {
    if (namespaces_.front() == kAllNamespaces) return "in any namespace";
    return Cat("in namespace ", absl::StrJoin(namespaces_, " or "));
  }

  std::string OwnPodName() const override {
    return Printable(Cat(own_.namespace_name, "/", own_.name.empty() ? "?" : own_.name), 320);
  }

  absl::StatusOr<ObjectPtr> ReadOwnPod(const CallOptions& call) override {
    PODREG_ASSIGN_OR_RETURN(const Query query, OwnPodQuery());
    // A list, because the Role has no "get".
    PODREG_ASSIGN_OR_RETURN(const std::vector<ObjectPtr> found, List(query, call));
    if (found.empty()) {
      return absl::NotFoundError(Cat("there is no pod ", Quote(own_.name), " in namespace ",
                                     own_.namespace_name, " (the name is from ", own_.source, ")"));
    }
    const MutexLock lock(mutex_);
    if (pinned_uid_.empty()) pinned_uid_ = found.front()->uid();
    if (pinned_uid_ == found.front()->uid()) return found.front();
    return absl::NotFoundError(Cat("the pod with uid ", Printable(pinned_uid_),
                                   own_.uid.empty() ? "" : " (from POD_UID)",
                                   " is gone, and another pod has its name"));
  }

  absl::StatusOr<ObjectPtr> PatchOwnPod(const Object& current, const PodPatch& patch,
                                        const CallOptions& call) override {
    auto patched =
        client_->Patch({.resource = Resource::Pods(), .namespace_name = own_.namespace_name},
                       own_.name, MergePatch(current, patch), call);
    return patched.ok() ? std::move(patched) : AsServerFault(patched.status());
  }

  absl::StatusOr<std::shared_ptr<Store>> AcquireOwnPodStore() override {
    PODREG_ASSIGN_OR_RETURN(const Query query, OwnPodQuery());
    return AcquireInformer(client_, query);
  }

 private:
  absl::StatusOr<Query> OwnPodQuery() const {
    if (own_.name.empty()) {
      return Invalid("no pod is named: set the pod option (--pod), POD_NAME or HOSTNAME");
    }
    PODREG_RETURN_IF_ERROR(Annotate(CheckName("pod", own_.name), "from " + own_.source));
    PODREG_RETURN_IF_ERROR(CheckName("namespace", own_.namespace_name));
    return Query{.resource = Resource::Pods(),
                 .namespace_name = own_.namespace_name,
                 .field_selector = "metadata.name=" + own_.name};
  }

  absl::StatusOr<std::vector<ObjectPtr>> List(const Query& query, const CallOptions& call) {
    absl::StatusOr<ObjectList> list = client_->List(query, call);
    if (list.ok()) return std::move(list->objects);
    return AsServerFault(list.status());
  }

  const std::shared_ptr<Client> client_;
  const std::vector<std::string> namespaces_;
  const OwnPod own_;
  Mutex mutex_;
  std::string pinned_uid_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace

absl::StatusOr<std::shared_ptr<PodAccess>> MakeApiServerPods(const RegistryOptions& options) {
  std::vector<std::string> namespaces = ScopedNamespaces(*options.client, options.namespaces);
  for (const std::string& name : namespaces) {
    if (name != kAllNamespaces) PODREG_RETURN_IF_ERROR(CheckName("namespace", name));
  }
  return std::make_shared<ApiServerPods>(options, std::move(namespaces));
}

}  // namespace podreg::internal

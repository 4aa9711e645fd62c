#include "registry/sources/api_server_pods.h"

#include "absl/strings/str_replace.h"
#include "client/base/json.h"
#include "client/base/mutex.h"
#include "client/base/status.h"
#include "client/scope.h"
#include "registry/dialects/dialect.h"
#include "registry/sources/own_pod.h"
#include "watcher/cache/pool.h"

namespace podreg::internal {
namespace {

std::string PathOf(std::string_view section, const std::string& key) {
  return Cat("/metadata/", section, "/", absl::StrReplaceAll(key, {{"~", "~0"}, {"/", "~1"}}));
}

// The server compares a tested value as text, so it must be spelled as Go spells it.
std::string AsGoSpellsIt(std::string_view value) {
  return absl::StrReplaceAll(JsonWriter().String(value).str(), {{"<", "\\u003c"},
                                                                {">", "\\u003e"},
                                                                {"&", "\\u0026"},
                                                                {"\u2028", "\\u2028"},
                                                                {"\u2029", "\\u2029"}});
}

// Go's spelling of these differs from release to release.
bool HasRareControls(std::string_view value) {
  return std::ranges::any_of(
      value, [](unsigned char c) { return c < ' ' && c != '\n' && c != '\r' && c != '\t'; });
}

// It tests the uid and what it overwrites, and not the version, which any controller may move.
std::string JsonPatch(const Object& current, const PodPatch& patch) {
  JsonWriter out;
  const auto add = [&](std::string_view operation, std::string_view path, std::string_view json) {
    out.BeginObject().Field("op", operation).Field("path", path).Key("value").Raw(json).EndObject();
  };
  out.BeginArray();
  add("test", "/metadata/uid", AsGoSpellsIt(current.uid()));
  for (const auto& [section, before, changes] :
       {std::tuple("labels", current.labels(), &patch.labels),
        std::tuple("annotations", current.annotations(), &patch.annotations)}) {
    // The server takes a test for null as one for absence.
    if (before.empty() && !changes->empty()) {
      add("test", Cat("/metadata/", section), "null");
      add("add", Cat("/metadata/", section), "{}");
    }
    for (const auto& [key, value] : *changes) {
      const std::string path = PathOf(section, key);
      const std::optional<std::string_view> old = before.Find(key);
      if (old && HasRareControls(*old)) {
        add("test", "/metadata/resourceVersion", AsGoSpellsIt(current.resource_version()));
      } else {
        add("test", path, old ? AsGoSpellsIt(*old) : "null");
      }
      out.BeginObject().Field("op", value ? "add" : "remove").Field("path", path);
      if (value) out.Field("value", *value);
      out.EndObject();
    }
  }
  return out.EndArray().str();
}

Query In(const std::string& namespace_name, const EntryQuery& query) {
  return {.resource = Resource::Pods(),
          .namespace_name = namespace_name,
          .label_selector = query.LabelSelector(),
          .pod_ports = query.ports};
}

class ApiServerPods final : public PodAccess {
 public:
  ApiServerPods(const RegistryOptions& options, std::shared_ptr<const NodeZones> zones)
      : client_(options.client),
        zones_(std::move(zones)),
        namespaces_(options.namespaces),
        services_(MakeApiServerServices(options)),
        own_(FindOwnPod(options)),
        own_ports_(AnyReadsPorts(options.dialects)),
        pinned_uid_(own_.uid) {}

  absl::StatusOr<std::vector<std::shared_ptr<PodStore>>> AcquireStores(
      const EntryQuery& query) override {
    std::vector<std::shared_ptr<PodStore>> stores;
    // Only a pod that has an entry's labels can get calls.
    const bool placed = zones_ && query.by_label;
    const ZoneOfMachine zone_of =
        placed ? std::bind_front(&NodeZones::Of, zones_) : ZoneOfMachine();
    for (const std::string& name : namespaces_) {
      Query pods = In(name, query);
      pods.pod_placement = placed;
      PODREG_ASSIGN_OR_RETURN(
          const std::shared_ptr<PodStore> store,
          AcquireInformer<DecodedPod>(client_, pods, query.NewDecoder(zone_of)));
      stores.push_back(placed ? zones_->Moving(store) : store);
    }
    return stores;
  }

  absl::StatusOr<std::vector<PodStore::ItemPtr>> ListPods(const EntryQuery& query,
                                                          const CallOptions& call) override {
    std::vector<PodStore::ItemPtr> pods;
    const PodStore::Decoder decode = query.NewDecoder();
    for (const std::string& name : namespaces_) {
      const ListHandlers keep{.on_start = [&, earlier = pods.size()] { pods.resize(earlier); },
                              .on_object =
                                  [&](ObjectPtr pod) {
                                    if (auto decoded = decode(std::move(pod), nullptr))
                                      pods.push_back(std::move(decoded));
                                  }};
      PODREG_RETURN_IF_ERROR(
          AsServerFault(client_->ListEach(In(name, query), keep, call).status()));
    }
    return pods;
  }

  std::string OwnPodName() const override {
    return Printable(Cat(own_.namespace_name, "/", own_.name.empty() ? "?" : own_.name), 320);
  }

  std::chrono::system_clock::time_point OwnContainerCreation() const override {
    return ContainerCreation();
  }

  absl::StatusOr<ObjectPtr> ReadOwnPod(const CallOptions& call) override {
    PODREG_ASSIGN_OR_RETURN(const Query query, OwnPodQuery());
    // A list, because the Role has no "get".
    const absl::StatusOr<ObjectList> list = client_->List(query, call);
    PODREG_RETURN_IF_ERROR(AsServerFault(list.status()));
    const std::vector<ObjectPtr>& found = list->objects;
    if (found.empty()) {
      return absl::NotFoundError(Cat("there is no pod ", Quote(own_.name), " in namespace ",
                                     own_.namespace_name, " (the name is from ", own_.source, ")"));
    }
    const MutexLock lock(mutex_);
    if (pinned_uid_.empty()) pinned_uid_ = found.front()->uid();
    if (pinned_uid_ == found.front()->uid()) return found.front();
    return absl::NotFoundError(Cat("the pod with uid ", Printable(pinned_uid_),
                                   own_.uid.empty() ? "" : " (from POD_UID or the token)",
                                   " is gone, and another pod has its name"));
  }

  absl::StatusOr<ObjectPtr> PatchOwnPod(const Object& current, const PodPatch& patch,
                                        const CallOptions& call) override {
    auto patched = client_->Patch({.resource = Resource::Pods(),
                                   .namespace_name = own_.namespace_name,
                                   .pod_ports = own_ports_},
                                  own_.name, JsonPatch(current, patch), call);
    return patched.ok() ? std::move(patched) : AsServerFault(patched.status());
  }

  absl::StatusOr<std::shared_ptr<Store>> AcquireOwnPodStore() override {
    PODREG_ASSIGN_OR_RETURN(const Query query, OwnPodQuery());
    return AcquireInformer(client_, query);
  }

  std::shared_ptr<ServiceAccess> Services() override { return services_; }

 private:
  absl::StatusOr<Query> OwnPodQuery() const {
    if (own_.name.empty()) {
      return Invalid("no pod is named: set the pod option (--pod), POD_NAME or HOSTNAME");
    }
    PODREG_RETURN_IF_ERROR(Annotate(CheckName("pod", own_.name), "from " + own_.source));
    PODREG_RETURN_IF_ERROR(CheckName("namespace", own_.namespace_name));
    return Query{.resource = Resource::Pods(),
                 .namespace_name = own_.namespace_name,
                 .field_selector = "metadata.name=" + own_.name,
                 .pod_ports = own_ports_};
  }

  const std::shared_ptr<Client> client_;
  const std::shared_ptr<const NodeZones> zones_;
  const std::vector<std::string> namespaces_;
  const std::shared_ptr<ServiceAccess> services_;
  const OwnPod own_;
  // Whether a write depends on the ports that the pod declares.
  const bool own_ports_;
  Mutex mutex_;
  std::string pinned_uid_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace

absl::Status SetUpClient(RegistryOptions& options) {
  if (!options.client) {
    PODREG_ASSIGN_OR_RETURN(options.client, Connect(options.connection));
  }
  options.connection = options.client->options();
  options.namespaces = ScopedNamespaces(*options.client, options.namespaces);
  for (const std::string& name : options.namespaces) {
    if (name != kAllNamespaces) PODREG_RETURN_IF_ERROR(CheckName("namespace", name));
  }
  return absl::OkStatus();
}

std::shared_ptr<PodAccess> MakeApiServerPods(const RegistryOptions& options,
                                             std::shared_ptr<const NodeZones> zones) {
  return std::make_shared<ApiServerPods>(options, std::move(zones));
}

}  // namespace podreg::internal

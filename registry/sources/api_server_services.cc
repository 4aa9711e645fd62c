#include "client/base/json.h"
#include "client/base/status.h"
#include "registry/sources/service_access.h"
#include "watcher/cache/pool.h"

namespace podreg::internal {
namespace {

Query ServicesIn(const std::string& namespace_name) {
  return {.resource = Resource::Services(),
          .namespace_name = namespace_name,
          .representation = Representation::kAnnotations};
}

void WriteAnnotations(const PairChanges& annotations, JsonWriter& out) {
  out.Key("annotations").BeginObject();
  for (const auto& [key, value] : annotations) value ? out.Field(key, *value) : out.Key(key).Null();
  out.EndObject();
}

class ApiServerServices final : public ServiceAccess {
 public:
  explicit ApiServerServices(const RegistryOptions& options)
      : client_(options.client), namespaces_(options.namespaces) {}

  absl::StatusOr<Stores> AcquireStores(const HolderStore::Decoder& decoder) override {
    Stores stores;
    for (const std::string& name : namespaces_) {
      PODREG_ASSIGN_OR_RETURN(stores[name], AcquireInformer<Holder>(client_, ServicesIn(name),
                                                                    decoder, Right::kOptional));
    }
    return stores;
  }

  absl::StatusOr<std::vector<ObjectPtr>> List(const std::string& namespace_name,
                                              const CallOptions& call) override {
    absl::StatusOr<ObjectList> list = client_->List(ServicesIn(namespace_name), call);
    PODREG_RETURN_IF_ERROR(AsServerFault(list.status()));
    return std::move(list->objects);
  }

  absl::Status Annotate(const Object& listed, const PairChanges& annotations,
                        const CallOptions& call) override {
    JsonWriter patch;
    patch.BeginObject()
        .Key("metadata")
        .BeginObject()
        .Field("resourceVersion", listed.resource_version());
    WriteAnnotations(annotations, patch);
    const absl::Status status =
        client_
            ->Patch(ServicesIn(std::string(listed.namespace_name())), listed.name(),
                    patch.EndObject().EndObject().str(), call)
            .status();
    return absl::IsNotFound(status) ? absl::AbortedError(status.message()) : AsServerFault(status);
  }

  // With no selector, port or address, it takes nothing from the cluster.
  absl::Status Create(const std::string& namespace_name, const std::string& name,
                      const PairChanges& annotations, const CallOptions& call) override {
    JsonWriter service;
    service.BeginObject().Field("apiVersion", "v1").Field("kind", "Service");
    WriteAnnotations(annotations, service.Key("metadata").BeginObject().Field("name", name));
    service.EndObject().Key("spec").BeginObject().Field("clusterIP", "None").EndObject();
    return AsServerFault(
        client_->Create(ServicesIn(namespace_name), service.EndObject().str(), call).status());
  }

 private:
  const std::shared_ptr<Client> client_;
  const std::vector<std::string> namespaces_;
};

}  // namespace

std::shared_ptr<ServiceAccess> MakeApiServerServices(const RegistryOptions& options) {
  return std::make_shared<ApiServerServices>(options);
}

}  // namespace podreg::internal

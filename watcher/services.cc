#include "podreg/watcher/services.h"

#include <optional>
#include <set>

#include "client/base/host_port.h"
#include "client/base/json.h"
#include "client/base/status.h"
#include "client/scope.h"
#include "podreg/watcher/informer.h"
#include "watcher/endpoint_slice.h"

namespace podreg {
namespace internal {
namespace {

// If the slice has a port, the first has no IP, and says so.
std::vector<ServiceEndpoint> ReadReadyEndpoints(const Object& /*object*/, const Json& json) {
  EndpointSlice slice = ReadEndpointSlice(json);
  std::vector<ServiceEndpoint> endpoints;
  if (slice.ports.empty()) slice.ports.emplace_back();
  if (slice.ports.back().port.number != 0) endpoints.emplace_back();
  for (const SliceEndpoint& endpoint : slice.endpoints) {
    if (!endpoint.ready) continue;
    for (const SlicePort& offered : slice.ports)
      endpoints.push_back({.ip = endpoint.host, .port = offered.port});
  }
  return endpoints;
}

// Kubernetes puts a selected pod that lacks the Service's named ports into a slice with no port.
void DropThoseWithoutThePort(std::vector<ServiceEndpoint>& all) {
  if (all.empty() || !all.front().ip.empty()) return;
  std::erase_if(all, [](const ServiceEndpoint& one) { return one.port.number == 0; });
}

std::vector<KubernetesService> ReadService(const Object& object, const Json& json) {
  const Json& spec = Member(json, "spec");
  KubernetesService service{.namespace_name = std::string(object.namespace_name()),
                            .name = std::string(object.name()),
                            .labels = object.labels().ToMap(),
                            .type = std::string(Text(Member(spec, "type"))),
                            .cluster_ip = std::string(Text(Member(spec, "clusterIP")))};
  for (const Json& port : Items(Member(spec, "ports"))) service.ports.push_back(ReadPort(port));
  return {std::move(service)};
}

// Publishes the union of what `read` finds in each object, sorted, as `finish` leaves it.
template <typename Item>
absl::StatusOr<Subscription> WatchUnion(const std::shared_ptr<Client>& client, Query query,
                                        std::vector<Item> (*read)(const Object&, const Json&),
                                        void (*finish)(std::vector<Item>&),
                                        std::function<void(const std::vector<Item>&)> callback) {
  if (!callback) return Invalid("the callback is empty");
  struct State {
    JsonParser parser;
    std::map<std::string, std::vector<Item>> items_by_uid;
    std::optional<std::vector<Item>> published;
  };
  const auto state = std::make_shared<State>();
  const auto put = [state, read](const ObjectPtr& object) {
    if (const auto json = state->parser.Parse(object->json()); json.ok()) {
      state->items_by_uid[std::string(object->uid())] = read(*object, **json);
    }
  };
  const auto publish = [state, finish, callback = std::move(callback)] {
    std::set<Item> distinct;
    for (const auto& [uid, items] : state->items_by_uid)
      distinct.insert(items.begin(), items.end());
    std::vector<Item> all(distinct.begin(), distinct.end());
    if (finish != nullptr) finish(all);
    if (all != state->published) callback(state->published.emplace(std::move(all)));
  };
  query.representation = Representation::kWhole;
  return Inform(
      client, query,
      {.on_add = put,
       .on_update = [put](const ObjectPtr& /*before*/, const ObjectPtr& after) { put(after); },
       .on_delete =
           [state](const ObjectPtr& object) {
             state->items_by_uid.erase(std::string(object->uid()));
           },
       .on_batch_end = publish});
}

}  // namespace
}  // namespace internal

std::string ServiceEndpoint::address() const {
  return port.number == 0 ? ip : internal::JoinHostPort(ip, std::to_string(port.number));
}

absl::StatusOr<Subscription> WatchEndpoints(
    const std::shared_ptr<Client>& client, const std::string& namespace_name,
    const std::string& service, std::function<void(const std::vector<ServiceEndpoint>&)> callback) {
  PODREG_RETURN_IF_ERROR(internal::CheckName("Service", service));
  return internal::WatchUnion(client, internal::SlicesOf(namespace_name, service),
                              internal::ReadReadyEndpoints, internal::DropThoseWithoutThePort,
                              std::move(callback));
}

absl::StatusOr<Subscription> WatchServices(
    const std::shared_ptr<Client>& client, const std::string& namespace_name,
    const std::string& label_selector,
    std::function<void(const std::vector<KubernetesService>&)> callback) {
  return internal::WatchUnion<KubernetesService>(client,
                                                 {.resource = Resource::Services(),
                                                  .namespace_name = namespace_name,
                                                  .label_selector = label_selector},
                                                 internal::ReadService, nullptr,
                                                 std::move(callback));
}

}  // namespace podreg

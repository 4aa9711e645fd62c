#include "registry/programs/cli/no_endpoints.h"

#include <set>

#include "absl/strings/str_join.h"
#include "client/base/status.h"
#include "watcher/endpoint_slice.h"

namespace podreg::cli {
namespace {

using internal::Cat, internal::EndpointSlice, internal::Items, internal::Json, internal::JsonParser,
    internal::Member, internal::Members, internal::Quote, internal::SliceEndpoint,
    internal::SlicePort, internal::Text;

// What a Service and its slices say, as far as they can be read.
struct Facts {
  bool has_spec = false;
  std::string external_name;
  // As "KEY=VALUE".
  std::vector<std::string> selector;
  std::set<std::string> port_names;

  size_t slices = 0;
  size_t ready = 0;
  size_t portless = 0;
  // Of the endpoints that have the port.
  size_t terminating = 0;
  size_t not_ready = 0;

  void AddSpec(const Json& spec) {
    has_spec = true;
    if (Text(Member(spec, "type")) == "ExternalName")
      external_name = Text(Member(spec, "externalName"));
    for (const auto& pair : Members(Member(spec, "selector")))
      selector.push_back(Cat(Text(pair.name), "=", Text(pair.value)));
    for (const Json& port : Items(Member(spec, "ports")))
      port_names.insert(internal::ReadPort(port).name);
  }

  void AddSlice(const EndpointSlice& slice, const std::string& port) {
    ++slices;
    bool has_port = port.empty();
    for (const SlicePort& offered : slice.ports) {
      port_names.insert(offered.port.name);
      has_port = has_port || offered.port.name == port;
    }
    for (const SliceEndpoint& endpoint : slice.endpoints) {
      if (endpoint.ready) {
        ++(slice.ports.empty() ? portless : ready);
      } else if (has_port) {
        ++(endpoint.terminating ? terminating : not_ready);
      }
    }
  }
};

std::string DescribePorts(std::set<std::string> names) {
  const bool unnamed = names.erase("") > 0;
  if (!names.empty()) return "it has " + absl::StrJoin(names, ", ");
  return unnamed ? "its port has no name" : "it has no ports";
}

std::string Reason(const Facts& facts, const std::string& port) {
  if (!facts.external_name.empty()) return "is only a DNS alias of " + facts.external_name;
  if (facts.not_ready + facts.terminating > 0) {
    return Cat("has no ready endpoint: ", facts.not_ready, " not ready, ", facts.terminating,
               " terminating");
  }
  if (facts.portless > 0 || (facts.ready > 0 && !port.empty())) {
    return Cat("has no endpoint with ", port.empty() ? "a port" : "the port " + Quote(port),
               ": check that its pods declare the targetPort");
  }
  if (facts.ready > 0) return "had no ready endpoint a moment ago";
  if (!facts.has_spec && facts.slices == 0) {
    return "has no EndpointSlice, or does not exist: telling which needs \"list\" on services";
  }
  if (!facts.has_spec) return "has no endpoint: no pod that it selects has an IP";
  if (facts.selector.empty()) return "has no selector, and nobody has given it an endpoint";
  return Cat("has no endpoint: no pod with ", absl::StrJoin(facts.selector, ","), " has an IP");
}

absl::StatusOr<ObjectList> FindService(Client& client, const std::string& space,
                                       const std::string& service, const CallOptions& call) {
  return client.List({.resource = Resource::Services(),
                      .namespace_name = space,
                      .field_selector = "metadata.name=" + service,
                      .representation = Representation::kWhole},
                     call);
}

}  // namespace

bool DeclaresPorts(Client& client, const std::string& space, const std::string& service,
                   const CallOptions& call) {
  const absl::StatusOr<ObjectList> found = FindService(client, space, service, call);
  if (!found.ok() || found->objects.empty()) return false;
  JsonParser parser;
  const absl::StatusOr<const Json*> json = parser.Parse(found->objects.front()->json());
  return json.ok() && !Items(Member(Member(**json, "spec"), "ports")).empty();
}

absl::StatusOr<std::string> WhyNoEndpoints(Client& client, const std::string& space,
                                           const std::string& service, const std::string& port,
                                           const CallOptions& call) {
  const std::string subject = Cat("Service ", Quote(service), " in namespace ", space);
  const absl::StatusOr<ObjectList> services = FindService(client, space, service, call);
  if (services.ok() && services->objects.empty())
    return absl::NotFoundError("there is no " + subject);
  const absl::StatusOr<ObjectList> slices = client.List(internal::SlicesOf(space, service), call);
  PODREG_RETURN_IF_ERROR(internal::AsServerFault(slices.status()));

  Facts facts;
  JsonParser parser;
  if (services.ok()) {
    PODREG_ASSIGN_OR_RETURN(const Json* json, parser.Parse(services->objects.front()->json()));
    facts.AddSpec(Member(*json, "spec"));
  }
  for (const ObjectPtr& slice : slices->objects) {
    PODREG_ASSIGN_OR_RETURN(const Json* json, parser.Parse(slice->json()));
    facts.AddSlice(internal::ReadEndpointSlice(*json), port);
  }
  const bool ports_known = facts.has_spec || !facts.port_names.empty();
  if (!port.empty() && ports_known && facts.external_name.empty() &&
      !facts.port_names.contains(port)) {
    return absl::NotFoundError(
        Cat("the ", subject, " has no port ", Quote(port), "; ", DescribePorts(facts.port_names)));
  }
  return Cat("the ", subject, " ", Reason(facts, port));
}

}  // namespace podreg::cli

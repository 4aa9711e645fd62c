#include "watcher/endpoint_slice.h"

#include <algorithm>

#include "client/base/strings.h"

namespace podreg::internal {
namespace {

std::string TextAt(const Json& object, std::string_view key) {
  return std::string(Text(Member(object, key)));
}

}  // namespace

ServicePort ReadPort(const Json& port) {
  return {.number = Int32(Member(port, "port")),
          .name = TextAt(port, "name"),
          .protocol = TextAt(port, "protocol")};
}

EndpointSlice ReadEndpointSlice(const Json& slice) {
  EndpointSlice read{.address_type = TextAt(slice, "addressType")};
  for (const Json& port : Items(Member(slice, "ports"))) {
    read.ports.push_back({.port = ReadPort(port), .app_protocol = TextAt(port, "appProtocol")});
  }
  std::ranges::sort(read.ports);
  const std::span<const Json> endpoints = Items(Member(slice, "endpoints"));
  read.endpoints.reserve(endpoints.size());
  for (const Json& endpoint : endpoints) {
    const std::span<const Json> addresses = Items(Member(endpoint, "addresses"));
    if (addresses.empty()) continue;
    const Json& target = Member(endpoint, "targetRef");
    const Json& conditions = Member(endpoint, "conditions");
    read.endpoints.push_back(
        {.host = std::string(Text(addresses.front())),
         .pod = Text(Member(target, "kind")) == "Pod" ? TextAt(target, "name") : "",
         .zone = TextAt(endpoint, "zone"),
         // An absent condition means ready.
         .ready = !Member(conditions, "ready").IsFalse(),
         .terminating = Member(conditions, "terminating").IsTrue(),
         .serving = !Member(conditions, "serving").IsFalse()});
  }
  return read;
}

Query SlicesOf(const std::string& namespace_name, std::string_view service) {
  return {.resource = Resource::EndpointSlices(),
          .namespace_name = namespace_name,
          .label_selector = Cat(kServiceNameLabel, service.empty() ? "" : "=", service),
          .representation = Representation::kWhole};
}

}  // namespace podreg::internal

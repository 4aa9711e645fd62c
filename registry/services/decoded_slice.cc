#include "registry/services/decoded_slice.h"

#include "absl/hash/hash.h"
#include "client/base/status.h"
#include "client/scope.h"

namespace podreg::internal {
namespace {

template <typename... Parts>
void Mix(size_t& digest, const Parts&... parts) {
  digest = absl::Hash<std::tuple<size_t&, const Parts&...>>()(std::tie(digest, parts...));
}

size_t DigestOf(const EndpointSlice& slice, std::string_view service) {
  size_t digest = 0;
  Mix(digest, service, slice.address_type);
  for (const auto& [port, app_protocol] : slice.ports)
    Mix(digest, port.number, port.name, port.protocol, app_protocol);
  for (const SliceEndpoint& one : slice.endpoints)
    Mix(digest, one.host, one.pod, one.zone, one.ready, one.terminating);
  return digest;
}

ObjectPtr Decode(const Object& slice, JsonParser& parser) {
  const absl::StatusOr<const Json*> json = parser.Parse(slice.json());
  EndpointSlice content = json.ok() ? ReadEndpointSlice(**json) : EndpointSlice();
  std::string_view service = slice.labels().Find(kServiceNameLabel).value_or("");
  if (!CheckServiceName(service).ok()) service = "";
  // A store compares only what an Object has, and a restored etcd can repeat a version.
  const std::string version = Cat(slice.resource_version(), "/", DigestOf(content, service));
  return std::make_shared<const DecodedSlice>(ObjectFields{.namespace_name = slice.namespace_name(),
                                                           .name = slice.name(),
                                                           .uid = slice.uid(),
                                                           .resource_version = version},
                                              std::move(content), service);
}

}  // namespace

NamedTransform SliceTransform() {
  return {"slices", [parser = std::make_shared<JsonParser>()](const Object& slice, const Object*) {
            return Decode(slice, *parser);
          }};
}

absl::Status CheckServiceName(std::string_view name) {
  constexpr size_t kLongestName = 63;
  const bool one_label = name.size() <= kLongestName && name.find('.') == std::string_view::npos;
  if (one_label && CheckName("Service", name).ok()) return absl::OkStatus();
  return Invalid("a Service's name has at most ", kLongestName, " lower-case letters, digits and ",
                 "inner '-', and no namespace or domain");
}

}  // namespace podreg::internal

#include "registry/services/decoded_slice.h"

#include "client/base/status.h"
#include "client/scope.h"

namespace podreg::internal {

SliceStore::Decoder NewSliceDecoder() {
  return [parser = std::make_shared<JsonParser>()](const ObjectPtr& slice, const DecodedSlice*) {
    const absl::StatusOr<const Json*> json = parser->Parse(slice->json());
    const std::string_view service = slice->labels().Find(kServiceNameLabel).value_or("");
    return std::make_shared<const DecodedSlice>(
        DecodedSlice{json.ok() ? ReadEndpointSlice(**json) : EndpointSlice(),
                     std::string(slice->namespace_name()), std::string(slice->name()),
                     std::string(CheckServiceName(service).ok() ? service : "")});
  };
}

absl::Status CheckServiceName(std::string_view name) {
  constexpr size_t kLongestName = 63;
  const bool one_label = name.size() <= kLongestName && name.find('.') == std::string_view::npos;
  if (one_label && CheckName("Service", name).ok()) return absl::OkStatus();
  return Invalid("a Service's name has at most ", kLongestName, " lower-case letters, digits and ",
                 "inner '-', and no namespace or domain");
}

}  // namespace podreg::internal

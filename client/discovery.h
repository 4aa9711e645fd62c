// Finding a resource by name in the server's discovery documents.
#pragma once

#include <functional>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "podreg/client/query.h"

namespace podreg::internal {

using GetDocument = std::function<absl::StatusOr<std::string>(const std::string& path)>;

// As in kubectl, the first group in the server's order wins, and within it the preferred version.
absl::StatusOr<Resource> DiscoverResource(std::string_view name, const GetDocument& get);

// "/api/v1" or "/apis/GROUP/VERSION".
std::string GroupVersionPath(const Resource& resource);

}  // namespace podreg::internal

// What a registry keeps of an EndpointSlice. Its text is dropped as it arrives.
#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "watcher/cache/pool.h"
#include "watcher/endpoint_slice.h"

namespace podreg::internal {

// As an Object, it has only the slice's identity.
struct DecodedSlice : Object, EndpointSlice {
  DecodedSlice(const ObjectFields& fields, EndpointSlice content, std::string_view owner)
      : Object(fields), EndpointSlice(std::move(content)), service(owner) {}

  // Empty if its label is no Service's name.
  std::string service;
};

using SlicePtr = std::shared_ptr<const DecodedSlice>;

// For an informer, so that it holds a DecodedSlice in place of each slice.
NamedTransform SliceTransform();

// InvalidArgument unless a Service can have this name.
absl::Status CheckServiceName(std::string_view name);

}  // namespace podreg::internal

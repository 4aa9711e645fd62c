// What a registry keeps of an EndpointSlice. Its text is dropped as it arrives.
#pragma once

#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "watcher/cache/store.h"
#include "watcher/endpoint_slice.h"

namespace podreg::internal {

// An item of a store.
struct DecodedSlice : EndpointSlice {
  std::string own_namespace;
  std::string own_name;
  // Empty if its label is no Service's name.
  std::string service;

  const std::string& namespace_name() const { return own_namespace; }
  const std::string& name() const { return own_name; }
  // To readers, a slice that takes over another's name is a change to it.
  static std::string_view uid() { return {}; }
  bool SameState(const DecodedSlice& other) const { return *this == other; }
  bool operator==(const DecodedSlice&) const = default;
};

using SliceStore = StoreOf<DecodedSlice>;
using SlicePtr = SliceStore::ItemPtr;

// Each has a state of its own, and is for one store.
SliceStore::Decoder NewSliceDecoder();

// InvalidArgument unless a Service can have this name.
absl::Status CheckServiceName(std::string_view name);

}  // namespace podreg::internal

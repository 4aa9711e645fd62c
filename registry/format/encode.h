// A record as the JSON that an annotation stores.
#pragma once

#include <functional>
#include <string>

#include "client/base/json.h"
#include "registry/format/decode.h"

namespace podreg::internal {

std::string EncodeRecord(const Record& record);

// An array, which is encoded once for all who share the endpoints. Thread-safe.
const std::string& EndpointsJson(const SharedEndpoints& endpoints);

// Writes more fields into a node's object.
using NodeExtras = std::function<void(const Node&, JsonWriter&)>;

// Writes the fields of the stored format, and leaves the object open for more.
void BeginService(const Service& service, const NodeExtras& extras, JsonWriter& out);

}  // namespace podreg::internal

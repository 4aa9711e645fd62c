#include "registry/encode.h"

#include "client/base/json.h"

namespace podreg::internal {
namespace {

void Write(const Metadata& metadata, JsonWriter& out) {
  out.Key("metadata").BeginObject();
  for (const auto& [key, value] : metadata) out.Field(key, value);
  out.EndObject();
}

void Write(const Value& value, JsonWriter& out) {
  out.BeginObject().Field("name", value.name).Field("type", value.type).Key("values").BeginArray();
  for (const Value& child : value.values) Write(child, out);
  out.EndArray().EndObject();
}

void Write(const std::optional<Value>& value, JsonWriter& out) {
  if (value) {
    Write(*value, out);
  } else {
    out.Null();
  }
}

// Leaves the object open.
void Begin(const Service& service, bool with_origin, JsonWriter& out) {
  out.BeginObject().Field("name", service.name).Field("version", service.version);
  Write(service.metadata, out);
  out.Key("endpoints").BeginArray();
  for (const Endpoint& endpoint : service.endpoints) {
    out.BeginObject().Field("name", endpoint.name);
    Write(endpoint.request, out.Key("request"));
    Write(endpoint.response, out.Key("response"));
    Write(endpoint.metadata, out);
    out.EndObject();
  }
  out.EndArray().Key("nodes").BeginArray();
  for (const Node& node : service.nodes) {
    out.BeginObject().Field("id", node.id).Field("address", node.address);
    Write(node.metadata, out);
    if (with_origin) out.Field("pod", node.pod).Field("namespace", node.namespace_name);
    out.EndObject();
  }
  out.EndArray();
}

}  // namespace

std::string EncodeRecord(const Record& record) {
  JsonWriter out;
  Begin(record.service, false, out);
  if (record.stamp) {
    out.Key("podreg").BeginObject().Key("restarts").Int(record.stamp->restarts);
    out.Field("owner", record.stamp->owner).EndObject();
  }
  return out.EndObject().str();
}

std::string ToJson(std::span<const Service> services) {
  JsonWriter out;
  out.BeginArray();
  for (const Service& service : services) {
    Begin(service, true, out);
    out.EndObject();
  }
  return out.EndArray().str();
}

std::string ToJson(const Result& result) {
  JsonWriter out;
  Begin(result.service, true,
        out.BeginObject().Field("action", ToString(result.action)).Key("service"));
  return out.EndObject().EndObject().str();
}

std::string ToJson(std::span<const Explanation> claims, bool named) {
  JsonWriter out;
  out.BeginArray();
  for (const Explanation& claim : claims) {
    out.BeginObject();
    if (named) out.Field("service", claim.service);
    out.Field("namespace", claim.namespace_name).Field("pod", claim.pod);
    out.Field("dialect", claim.dialect).Key("live").Bool(claim.live).Field("reason", claim.reason);
    out.EndObject();
  }
  return out.EndArray().str();
}

}  // namespace podreg::internal

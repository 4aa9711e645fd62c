#include "registry/format/encode.h"

namespace podreg::internal {
namespace {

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

void Write(const std::vector<Endpoint>& endpoints, JsonWriter& out) {
  out.BeginArray();
  for (const Endpoint& endpoint : endpoints) {
    out.BeginObject().Field("name", endpoint.name);
    Write(endpoint.request, out.Key("request"));
    Write(endpoint.response, out.Key("response"));
    out.Key("metadata").Strings(endpoint.metadata);
    out.EndObject();
  }
  out.EndArray();
}

}  // namespace

const std::string& EndpointsJson(const SharedEndpoints& endpoints) {
  SharedEndpoints::Encoded& encoded = *endpoints.encoded;
  std::call_once(encoded.once, [&] {
    JsonWriter out;
    Write(endpoints.list, out);
    encoded.json = out.str();
  });
  return encoded.json;
}

void BeginService(const Service& service, const NodeExtras& extras, JsonWriter& out) {
  out.BeginObject().Field("name", service.name).Field("version", service.version);
  out.Key("metadata").Strings(service.metadata);
  Write(service.endpoints, out.Key("endpoints"));
  out.Key("nodes").BeginArray();
  for (const Node& node : service.nodes) {
    out.BeginObject().Field("id", node.id).Field("address", node.address);
    out.Key("metadata").Strings(node.metadata);
    if (extras) extras(node, out);
    out.EndObject();
  }
  out.EndArray();
}

std::string EncodeRecord(const Record& record) {
  JsonWriter out;
  BeginService(record.service, {}, out);
  std::string wildcards;
  for (const Wildcard wildcard : record.wildcards) wildcards += static_cast<char>(wildcard);
  const bool filled_in =
      wildcards.find_first_not_of(static_cast<char>(Wildcard::kNone)) != std::string::npos;
  if (record.stamp || filled_in) {
    out.Key("podreg").BeginObject();
    if (const std::optional<Stamp>& stamp = record.stamp) {
      out.Key("restarts").Int(stamp->restarts).Field("owner", stamp->owner);
      if (!stamp->containers.empty()) out.Field("containers", stamp->containers);
      if (stamp->stopped > 0) out.Key("stopped").Int(stamp->stopped);
    }
    if (filled_in) out.Field("wildcards", wildcards);
    out.EndObject();
  }
  return out.EndObject().str();
}

}  // namespace podreg::internal

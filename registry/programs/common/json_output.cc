#include "registry/programs/common/json_output.h"

#include "registry/format/encode.h"

namespace podreg::program {
namespace {

using internal::BeginService;
using internal::JsonWriter;

void WriteOrigin(const Node& node, JsonWriter& out) {
  out.Field("pod", node.pod).Field("namespace", node.namespace_name);
  if (!node.pod_zone.empty()) out.Field("pod_zone", node.pod_zone);
}

}  // namespace

std::string ToJson(std::span<const Service> services) {
  JsonWriter out;
  out.BeginArray();
  for (const Service& service : services) {
    BeginService(service, WriteOrigin, out);
    out.EndObject();
  }
  return out.EndArray().str();
}

std::string ToJson(const Result& result) {
  JsonWriter out;
  BeginService(result.service, WriteOrigin,
               out.BeginObject().Field("action", ToString(result.action)).Key("service"));
  return out.EndObject().EndObject().str();
}

std::string ToJson(std::span<const Explanation> entries, bool named) {
  JsonWriter out;
  out.BeginArray();
  for (const Explanation& entry : entries) {
    out.BeginObject();
    if (named) out.Field("service", entry.service);
    out.Field("namespace", entry.namespace_name).Field("pod", entry.pod);
    out.Field("dialect", entry.dialect).Key("live").Bool(entry.live).Field("reason", entry.reason);
    if (named) {
      out.Key("addresses").BeginArray();
      for (const std::string& address : entry.addresses) out.String(address);
      out.EndArray();
    }
    out.EndObject();
  }
  return out.EndArray().str();
}

}  // namespace podreg::program

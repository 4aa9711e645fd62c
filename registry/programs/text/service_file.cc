#include "registry/programs/text/service_file.h"

#include <unistd.h>

#include <algorithm>
#include <span>

#include "absl/strings/str_join.h"
#include "client/base/document.h"
#include "client/base/file.h"
#include "client/base/host_port.h"

namespace podreg::cli {
namespace {

using internal::Document;
using internal::Quote;
using Kind = Document::Kind;

absl::Status CheckKeys(const Document& map, const char* what,
                       std::initializer_list<const char*> known,
                       std::initializer_list<const char*> ignored = {}) {
  PODREG_RETURN_IF_ERROR(map.CheckPlainText());
  if (map.kind != Kind::kMap) return map.Error(what, " must be a map of keys to values");
  for (const Document& member : map.children) {
    if (std::ranges::count(known, member.key) + std::ranges::count(ignored, member.key) > 0)
      continue;
    return member.Error("unknown key ", Quote(member.key), "; ", what, " has ",
                        absl::StrJoin(known, ", "));
  }
  return absl::OkStatus();
}

absl::StatusOr<std::string> ReadText(const Document& value) {
  PODREG_RETURN_IF_ERROR(value.Expect(Kind::kScalar));
  return value.text;
}

absl::StatusOr<std::string> ReadWord(const Document& value) {
  PODREG_RETURN_IF_ERROR(value.ExpectWord());
  return value.text;
}

absl::StatusOr<Metadata> ReadMetadata(const Document& map) {
  PODREG_RETURN_IF_ERROR(map.Expect(Kind::kMap));
  Metadata metadata;
  for (const Document& member : map.children) {
    PODREG_ASSIGN_OR_RETURN(metadata[member.key], ReadText(member));
  }
  return metadata;
}

template <typename T>
absl::StatusOr<std::vector<T>> ReadList(const Document& list,
                                        absl::StatusOr<T> (*read)(const Document&)) {
  PODREG_RETURN_IF_ERROR(list.Expect(Kind::kList));
  std::vector<T> items;
  for (const Document& item : list.children) {
    PODREG_ASSIGN_OR_RETURN(items.emplace_back(), read(item));
  }
  return items;
}

absl::StatusOr<Value> ReadValue(const Document& map) {
  PODREG_RETURN_IF_ERROR(CheckKeys(map, "a value", {"name", "type", "values"}));
  Value value;
  PODREG_ASSIGN_OR_RETURN(value.name, ReadText(map["name"]));
  PODREG_ASSIGN_OR_RETURN(value.type, ReadText(map["type"]));
  PODREG_ASSIGN_OR_RETURN(value.values, ReadList(map["values"], ReadValue));
  return value;
}

absl::StatusOr<Endpoint> ReadEndpoint(const Document& map) {
  PODREG_RETURN_IF_ERROR(
      CheckKeys(map, "an endpoint", {"name", "request", "response", "metadata"}));
  Endpoint endpoint;
  PODREG_ASSIGN_OR_RETURN(endpoint.name, ReadText(map["name"]));
  PODREG_ASSIGN_OR_RETURN(endpoint.metadata, ReadMetadata(map["metadata"]));
  for (const auto& [key, target] :
       {std::pair{"request", &endpoint.request}, {"response", &endpoint.response}}) {
    if (map[key].kind == Kind::kNull) continue;
    PODREG_ASSIGN_OR_RETURN(*target, ReadValue(map[key]));
  }
  return endpoint;
}

absl::StatusOr<Node> ReadNode(const Document& map) {
  // The output of "get -o json" has those that are ignored.
  PODREG_RETURN_IF_ERROR(CheckKeys(map, "a node", {"id", "address", "port", "metadata"},
                                   {"pod", "namespace", "pod_zone"}));
  Node node;
  PODREG_ASSIGN_OR_RETURN(node.id, ReadWord(map["id"]));
  PODREG_ASSIGN_OR_RETURN(node.address, ReadWord(map["address"]));
  PODREG_ASSIGN_OR_RETURN(node.metadata, ReadMetadata(map["metadata"]));
  PODREG_ASSIGN_OR_RETURN(const std::string port, ReadWord(map["port"]));
  if (!port.empty()) {
    if (internal::SplitAddress(node.address))
      return map["port"].Error("the address has a port too");
    node.address = internal::JoinHostPort(node.address, port);
  }
  if (node.id.empty() && node.address.empty()) return map.Error("a node needs an address");
  return node;
}

absl::StatusOr<Service> ReadService(const Document& map) {
  // An annotation that is copied from a pod may have the stamp.
  PODREG_RETURN_IF_ERROR(CheckKeys(
      map, "a service", {"name", "version", "metadata", "endpoints", "nodes"}, {"podreg"}));
  Service service;
  PODREG_ASSIGN_OR_RETURN(service.name, ReadWord(map["name"]));
  if (service.name.empty()) return map.Error("a service needs a name");
  PODREG_ASSIGN_OR_RETURN(service.version, ReadWord(map["version"]));
  PODREG_ASSIGN_OR_RETURN(service.metadata, ReadMetadata(map["metadata"]));
  PODREG_ASSIGN_OR_RETURN(service.endpoints, ReadList(map["endpoints"], ReadEndpoint));
  PODREG_ASSIGN_OR_RETURN(service.nodes, ReadList(map["nodes"], ReadNode));
  return service;
}

absl::StatusOr<std::vector<Service>> ReadServices(std::string_view bytes) {
  PODREG_ASSIGN_OR_RETURN(const std::vector<Document> documents,
                          internal::ParseDocuments(bytes, internal::Syntax::kStrict));
  std::vector<Service> services;
  for (const Document& document : documents) {
    const std::span<const Document> items =
        document.kind == Kind::kList ? std::span(document.children) : std::span(&document, 1);
    for (const Document& item : items) {
      PODREG_ASSIGN_OR_RETURN(services.emplace_back(), ReadService(item));
    }
  }
  if (services.empty()) return internal::Invalid("it holds no service");
  return services;
}

}  // namespace

absl::StatusOr<std::vector<Service>> ParseServiceFile(std::string_view bytes) {
  auto services = ReadServices(bytes);
  return services.ok() ? std::move(services) : internal::ShowLine(services.status(), bytes);
}

absl::StatusOr<std::vector<Service>> ReadServiceFile(const std::string& path) {
  const std::string name = path == "-" ? "standard input" : path;
  PODREG_ASSIGN_OR_RETURN(const std::string bytes, path == "-"
                                                       ? internal::ReadToEnd(STDIN_FILENO, name)
                                                       : internal::ReadFile(path));
  auto services = ParseServiceFile(bytes);
  return services.ok() ? std::move(services) : internal::Annotate(services.status(), name);
}

}  // namespace podreg::cli

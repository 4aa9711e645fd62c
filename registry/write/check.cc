#include "registry/write/check.h"

#include <algorithm>
#include <set>

#include "absl/strings/ascii.h"
#include "client/base/host_port.h"
#include "client/base/status.h"
#include "registry/format/dialect.h"
#include "registry/format/encode.h"
#include "registry/format/kratos.h"
#include "registry/format/node.h"

namespace podreg::internal {
namespace {

// Kubernetes' limit on the keys and values of all of an object's annotations.
constexpr size_t kMaxAnnotationBytes = size_t{256} * 1024;

bool NestsTooDeep(const Value& value, size_t depth) {
  return depth > kMaxValueDepth || std::ranges::any_of(value.values, [&](const Value& child) {
           return NestsTooDeep(child, depth + 1);
         });
}

absl::Status CheckAddress(const std::string& address) {
  if (address.find("://") != std::string::npos) {
    return Invalid("the address ", Quote(address), " is a URL; write it as \"host:port\"");
  }
  const std::optional<HostPort> parts = SplitAddress(address);
  if (!parts) {
    return Invalid("the address ", Quote(address), " has no port from 1 to 65535; write it as ",
                   "\"host:port\", \"[::1]:port\", or \":port\" for the pod's IP");
  }
  const auto foreign = [](unsigned char c) { return c <= ' ' || c == '/' || c == '[' || c == ']'; };
  if (std::ranges::none_of(parts->host, foreign)) return absl::OkStatus();
  return Invalid("the address ", Quote(address), " has no valid host");
}

// Without a pod, it checks the ids as they are given.
absl::Status CheckIdsOn(const Service& service, const Object* pod) {
  std::set<std::string> ids;
  for (const Node& node : service.nodes) {
    const std::string id = pod == nullptr ? node.id : CompletedId(node.id, node.address, *pod);
    if (id.empty() || ids.insert(id).second) continue;
    return Invalid("two nodes have the id ", Quote(id), "; give each an id of its own");
  }
  return absl::OkStatus();
}

bool IsScheme(std::string_view text) {
  const auto allowed = [](unsigned char c) {
    return absl::ascii_isalnum(c) || c == '+' || c == '-' || c == '.';
  };
  return absl::ascii_isalpha(static_cast<unsigned char>(text.front())) &&
         std::ranges::all_of(text, allowed);
}

absl::Status CheckForKratos(const Service& service) {
  PODREG_RETURN_IF_ERROR(CheckLabelValue("the version", service.version));
  std::set<uint16_t> ports;
  for (const Node& node : service.nodes) {
    if (!ports.insert(node.port()).second) {
      return Invalid("two nodes have the port ", node.port(),
                     ", and the kratos dialect holds one for each port of the pod");
    }
    // One endpoint that is no URL makes Kratos's clients skip the whole pod.
    const std::string_view scheme = SchemeOf(service, node);
    if (scheme.empty() || IsScheme(scheme)) continue;
    return Invalid(
        "the protocol ", Quote(scheme),
        " is no URL scheme, which the kratos dialect needs; use one such as grpc or http");
  }
  return absl::OkStatus();
}

absl::Status CheckService(const Service& service, std::span<const Dialect> dialects) {
  for (const Dialect dialect : dialects) {
    PODREG_RETURN_IF_ERROR(KeysOf(dialect).CheckName(service.name));
  }
  if (service.nodes.empty()) return Invalid("it has no nodes");
  for (const Node& node : service.nodes) PODREG_RETURN_IF_ERROR(CheckAddress(node.address));
  PODREG_RETURN_IF_ERROR(CheckIdsOn(service, nullptr));
  if (HasKratos(dialects)) PODREG_RETURN_IF_ERROR(CheckForKratos(service));
  for (const Endpoint& endpoint : service.endpoints) {
    if ((endpoint.request && NestsTooDeep(*endpoint.request, 1)) ||
        (endpoint.response && NestsTooDeep(*endpoint.response, 1))) {
      return Invalid("its values nest deeper than the limit of ", kMaxValueDepth);
    }
  }
  // The server would silently store U+FFFD in its place.
  if (!IsUtf8(EncodeRecord({.service = service}))) return Invalid("it holds invalid UTF-8");
  return absl::OkStatus();
}

}  // namespace

absl::Status CheckServices(std::span<const Service> services, std::span<const Dialect> dialects) {
  std::map<std::string, std::string> names_by_key;
  for (const Service& service : services) {
    const absl::Status status = CheckService(service, dialects);
    PODREG_RETURN_IF_ERROR(services.size() == 1 ? status : Annotate(status, Quote(service.name)));
    const auto [holder, fresh] = names_by_key.try_emplace(KeyName(service.name), service.name);
    if (fresh) continue;
    return Invalid(Quote(holder->second), " and ", Quote(service.name),
                   " have the same key, and a pod holds one entry under each");
  }
  if (HasKratos(dialects) && services.size() > 1) {
    return Invalid(Quote(services[1].name), " would be a second service beside ",
                   Quote(services[0].name), ", and in the kratos dialect a pod holds one");
  }
  return absl::OkStatus();
}

absl::Status CheckIds(const Service& service, const Object& pod) {
  return CheckIdsOn(service, &pod);
}

absl::Status CheckKratosNodes(const Service& service, const Object& pod) {
  for (const Node& node : service.nodes) {
    const std::string host = node.host();
    // A wildcard is left only while the pod has no IP.
    if (host != pod.pod_ip() && !HasWildcardHost(node.address)) {
      return Invalid("the host ", Quote(host), " is not the pod's first IP, which is all that the ",
                     "kratos dialect can hold; write the address as \":", node.port(), "\"");
    }
    if (DeclaresPort(pod, node.port())) continue;
    return Invalid("the port ", node.port(),
                   " is not declared, and Kratos's readers find no other; ",
                   "add it to the pod as a containerPort");
  }
  return absl::OkStatus();
}

absl::Status CheckSize(size_t bytes) {
  if (bytes <= kMaxAnnotationBytes) return absl::OkStatus();
  return Invalid("the pod's annotations would take ", bytes, " bytes, and Kubernetes allows ",
                 kMaxAnnotationBytes, " (256 KiB)");
}

}  // namespace podreg::internal

#include "registry/write/check.h"

#include <algorithm>
#include <set>

#include "client/base/host_port.h"
#include "client/base/status.h"
#include "registry/dialects/dialect.h"
#include "registry/format/encode.h"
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

absl::Status CheckService(const Service& service, std::span<const Dialect> dialects) {
  for (const Dialect dialect : dialects) {
    PODREG_RETURN_IF_ERROR(CheckNameInAny({&dialect, 1}, service.name));
  }
  if (service.nodes.empty()) return Invalid("it has no nodes");
  for (const Node& node : service.nodes) PODREG_RETURN_IF_ERROR(CheckAddress(node.address));
  PODREG_RETURN_IF_ERROR(CheckIdsOn(service, nullptr));
  for (const Dialect dialect : dialects) PODREG_RETURN_IF_ERROR(FormatOf(dialect).Check(service));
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
  for (const Dialect dialect : dialects) {
    PODREG_RETURN_IF_ERROR(FormatOf(dialect).CheckTogether(services));
  }
  return absl::OkStatus();
}

absl::Status CheckIds(const Service& service, const Object& pod) {
  return CheckIdsOn(service, &pod);
}

absl::Status CheckSize(size_t bytes) {
  if (bytes <= kMaxAnnotationBytes) return absl::OkStatus();
  return Invalid("the pod's annotations would take ", bytes, " bytes, and Kubernetes allows ",
                 kMaxAnnotationBytes, " (256 KiB)");
}

}  // namespace podreg::internal

#include "registry/pod_edit.h"

#include <algorithm>
#include <set>

#include "client/base/host_port.h"
#include "client/base/status.h"
#include "registry/encode.h"
#include "registry/liveness.h"
#include "registry/node.h"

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

absl::Status CheckIds(const Service& service, const Object* pod) {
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
    PODREG_RETURN_IF_ERROR(KeysOf(dialect).CheckName(service.name));
  }
  if (service.nodes.empty()) return Invalid("it has no nodes");
  for (const Node& node : service.nodes) PODREG_RETURN_IF_ERROR(CheckAddress(node.address));
  PODREG_RETURN_IF_ERROR(CheckIds(service, nullptr));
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

absl::Status CheckSize(const Object& pod, const PodPatch& patch) {
  size_t total = 0;
  for (const auto& [key, value] : pod.annotations()) {
    if (!patch.annotations.contains(std::string(key))) total += key.size() + value.size();
  }
  for (const auto& [key, value] : patch.annotations)
    total += value ? key.size() + value->size() : 0;
  if (total <= kMaxAnnotationBytes) return absl::OkStatus();
  return Invalid("the pod's annotations would take ", total, " bytes, and Kubernetes allows ",
                 kMaxAnnotationBytes, " (256 KiB)");
}

std::string EntryText(const Service& service, const Object& pod, std::string_view owner) {
  Record record{.service = service};
  for (Node& node : record.service.nodes) CompleteNode(node.id, node.address, pod);
  if (!owner.empty())
    record.stamp = Stamp{.restarts = pod.pod_restarts(), .owner = std::string(owner)};
  return EncodeRecord(record);
}

std::optional<std::string> Removal(const DialectKeys& keys) {
  return keys.blanks_on_removal ? std::optional<std::string>("") : std::nullopt;
}

// Either side may have the id as it was given, or as it was completed.
bool IsSameNode(const Node& given, const Node& stored, const Object& pod) {
  const std::string stored_id = CompletedId(stored.id, stored.address, pod);
  if (given.id.empty()) return CompletedId(given.id, given.address, pod) == stored_id;
  return given.id == stored.id || given.id == stored_id || IdOnPod(given.id, pod) == stored_id;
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
  return absl::OkStatus();
}

std::optional<Record> StoredEntry(const Object& pod, Dialect dialect, std::string_view service) {
  const DialectKeys& keys = KeysOf(dialect);
  const std::string key = keys.Annotation(KeyName(service));
  RecordDecoder decoder;
  const auto record = ReadEntry({key, pod.annotations().Find(key).value_or("")}, keys, decoder);
  return record.ok() ? std::optional((*record)->ToRecord()) : std::nullopt;
}

absl::StatusOr<PodPatch> PlanRegister(const Object& pod, std::span<const Dialect> dialects,
                                      std::span<const Service> services, std::string_view owner) {
  // Go watchers ignore ADDED, so the labels must bring the pod into their view first.
  PodPatch first;
  PodPatch second;
  for (const Service& service : services) {
    PODREG_RETURN_IF_ERROR(CheckIds(service, &pod));
    const std::string text = EntryText(service, pod, owner);
    for (const Dialect dialect : dialects) {
      const DialectKeys& keys = KeysOf(dialect);
      const std::string key = keys.Annotation(KeyName(service.name));
      const std::string_view stored = pod.annotations().Find(key).value_or("");
      bool labelled = true;
      for (const std::string& label :
           {Cat(keys.type_label), keys.Selector(KeyName(service.name))}) {
        if (pod.labels().Find(label) == kServiceLabel) continue;
        labelled = false;
        first.labels[label] = kServiceLabel;
      }
      if (stored == text) continue;
      second.annotations[key] = text;
      // The labels would bring a leftover annotation to life.
      if (!labelled && !stored.empty()) first.annotations[key] = Removal(keys);
      const std::optional<Record> holder = StoredEntry(pod, dialect, service.name);
      if (labelled && holder && holder->service.name != service.name) {
        return absl::AlreadyExistsError(Cat("the service ", Quote(holder->service.name),
                                            " holds the key ", key, " on this pod"));
      }
    }
  }
  PODREG_RETURN_IF_ERROR(CheckSize(pod, second));
  return first.empty() ? second : first;
}

PodPatch PlanDeregister(const Object& pod, std::span<const Dialect> dialects,
                        const Service& service, std::string_view owner) {
  PodPatch patch;
  for (const Dialect dialect : dialects) {
    const DialectKeys& keys = KeysOf(dialect);
    const std::string key = keys.Annotation(KeyName(service.name));
    const std::string selector = keys.Selector(KeyName(service.name));
    std::optional<Record> stored = StoredEntry(pod, dialect, service.name);
    if (stored) {
      const bool foreign = !owner.empty() && (!stored->stamp || stored->stamp->owner != owner);
      if (foreign || stored->service.name != service.name) continue;
    }
    if (!service.nodes.empty()) {
      if (!stored) continue;
      const size_t removed = std::erase_if(stored->service.nodes, [&](const Node& node) {
        return std::ranges::any_of(service.nodes,
                                   [&](const Node& given) { return IsSameNode(given, node, pod); });
      });
      if (removed == 0) continue;
      if (!stored->service.nodes.empty()) {
        patch.annotations[key] = EncodeRecord(*stored);
        continue;
      }
    }
    if (!pod.annotations().Find(key).value_or("").empty()) patch.annotations[key] = Removal(keys);
    if (!pod.labels().Find(selector).value_or("").empty()) patch.labels[selector] = Removal(keys);
  }
  return patch;
}

}  // namespace podreg::internal

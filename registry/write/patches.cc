#include "registry/write/patches.h"

#include <algorithm>

#include "client/base/status.h"
#include "registry/format/encode.h"
#include "registry/format/entry.h"
#include "registry/format/node.h"
#include "registry/write/check.h"

namespace podreg::internal {
namespace {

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

absl::StatusOr<PodPatch> PatchToRegister(const Object& pod, std::span<const Dialect> dialects,
                                         std::span<const Service> services,
                                         std::string_view owner) {
  // Go watchers ignore ADDED, so the labels must bring the pod into their view first.
  PodPatch first;
  PodPatch second;
  for (const Service& service : services) {
    PODREG_RETURN_IF_ERROR(CheckIds(service, pod));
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
      const std::optional<Record> holder = StoredRecord(pod, dialect, service.name);
      if (labelled && holder && holder->service.name != service.name) {
        return absl::AlreadyExistsError(Cat("the service ", Quote(holder->service.name),
                                            " holds the key ", key, " on this pod"));
      }
    }
  }
  PODREG_RETURN_IF_ERROR(CheckSize(pod, second));
  return first.empty() ? second : first;
}

PodPatch PatchToDeregister(const Object& pod, std::span<const Dialect> dialects,
                           const Service& service, std::string_view owner) {
  PodPatch patch;
  for (const Dialect dialect : dialects) {
    const DialectKeys& keys = KeysOf(dialect);
    const std::string key = keys.Annotation(KeyName(service.name));
    const std::string selector = keys.Selector(KeyName(service.name));
    std::optional<Record> stored = StoredRecord(pod, dialect, service.name);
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

#include "registry/write/draft.h"

#include <algorithm>
#include <set>

#include "client/base/status.h"
#include "registry/format/encode.h"
#include "registry/format/entry.h"
#include "registry/format/fence.h"
#include "registry/format/node.h"
#include "registry/write/check.h"

namespace podreg::internal {
namespace {

using Strings = std::map<std::string, std::string>;

// An absent key reads as empty, which for an entry means the same.
std::string_view ValueOf(const Strings& map, const std::string& key) {
  const auto found = map.find(key);
  return found == map.end() ? std::string_view() : found->second;
}

std::map<std::string, std::optional<std::string>> Difference(const Strings& before,
                                                             const Strings& after) {
  std::map<std::string, std::optional<std::string>> changes;
  for (const auto& [key, value] : before) {
    if (!after.contains(key)) changes[key] = std::nullopt;
  }
  for (const auto& [key, value] : after) {
    const auto old = before.find(key);
    if (old == before.end() || old->second != value) changes[key] = value;
  }
  return changes;
}

Record RecordFor(const Service& service, const Object& pod, const std::string& owner) {
  Record record{.service = service};
  for (Node& node : record.service.nodes) {
    CompleteNode(node.id, node.address, record.wildcards.emplace_back(Wildcard::kNone), pod);
  }
  if (!owner.empty()) record.stamp = StampFor(pod, owner);
  return record;
}

// Any entry is, if there is no owner.
bool IsFor(const std::string& owner, const std::optional<Stamp>& stamp) {
  return owner.empty() || (stamp && stamp->owner == owner);
}

// Returns whether it removed any. Either side may have an id as it was given, or as completed.
bool RemoveNodes(const std::vector<Node>& given, const Object& pod, Record& record) {
  std::set<std::string> as_given;
  std::set<std::string> as_completed;
  for (const Node& node : given) {
    if (node.id.empty()) {
      as_completed.insert(CompletedId(node.id, node.address, pod));
    } else {
      as_given.insert(node.id);
      as_completed.insert({node.id, IdOnPod(node.id, pod)});
    }
  }
  std::vector<Node> nodes = std::exchange(record.service.nodes, {});
  const std::vector<Wildcard> wildcards = std::exchange(record.wildcards, {});
  for (size_t i = 0; i < nodes.size(); ++i) {
    Node& node = nodes[i];
    if (as_given.contains(node.id) ||
        as_completed.contains(CompletedId(node.id, node.address, pod))) {
      continue;
    }
    record.service.nodes.push_back(std::move(node));
    record.wildcards.push_back(wildcards[i]);
  }
  return record.service.nodes.size() < nodes.size();
}

}  // namespace

Draft::Draft(const Object& pod, std::span<const Dialect> dialects)
    : pod_(pod),
      dialects_(dialects.begin(), dialects.end()),
      labels_before_(pod.labels().ToMap()),
      annotations_before_(pod.annotations().ToMap()),
      labels_(labels_before_),
      annotations_(annotations_before_) {
  if (std::erase(dialects_, Dialect::kKratos) > 0) kratos_ = KratosEntry::On(pod);
}

absl::Status Draft::Put(std::span<const Service> services, const std::string& owner) {
  Strings texts;
  std::optional<KratosEntry> kratos;
  for (const Service& service : services) {
    PODREG_RETURN_IF_ERROR(CheckIds(service, pod_));
    const Record record = RecordFor(service, pod_, owner);
    if (kratos_) {
      PODREG_ASSIGN_OR_RETURN(kratos, KratosEntryFor(record));
      texts[std::string(kKratosMetadata)] = kratos->metadata;
      texts[std::string(kKratosProtocols)] = kratos->protocols;
    }
    const std::string text = EncodeRecord(record);
    for (const Dialect dialect : dialects_) {
      const DialectKeys& keys = KeysOf(dialect);
      const std::string key = keys.Annotation(KeyName(service.name));
      if (ValueOf(annotations_, key) == text) continue;
      texts[key] = text;
      const std::optional<Record> holder = StoredIn(keys, service.name);
      if (holder && holder->service.name != service.name && IsLabelled(keys, service.name)) {
        return absl::AlreadyExistsError(Cat("the service ", Quote(holder->service.name),
                                            " holds the key ", key, " on this pod"));
      }
    }
  }
  size_t bytes = 0;
  for (const auto& [key, text] : texts) bytes += key.size() + text.size();
  for (const auto& [key, value] : annotations_) {
    if (!texts.contains(key)) bytes += key.size() + value.size();
  }
  PODREG_RETURN_IF_ERROR(CheckSize(bytes));

  if (kratos) SetKratos(*kratos);
  for (const auto& [key, text] : texts) Set(annotations_, key, text);
  for (const Dialect dialect : dialects_) {
    const DialectKeys& keys = KeysOf(dialect);
    for (const Service& service : services) {
      Set(labels_, std::string(keys.type_label), std::string(kServiceLabel));
      Set(labels_, keys.Selector(KeyName(service.name)), std::string(kServiceLabel));
    }
  }
  return absl::OkStatus();
}

absl::Status Draft::Remove(const Service& service, const std::string& owner) {
  PODREG_RETURN_IF_ERROR(RemoveKratos(service, owner));
  for (const Dialect dialect : dialects_) {
    const DialectKeys& keys = KeysOf(dialect);
    const std::string key = keys.Annotation(KeyName(service.name));
    std::optional<Record> stored = StoredIn(keys, service.name);
    if (stored && (!IsFor(owner, stored->stamp) || stored->service.name != service.name)) continue;
    if (!service.nodes.empty()) {
      if (!stored || !RemoveNodes(service.nodes, pod_, *stored)) continue;
      if (!stored->service.nodes.empty()) {
        Set(annotations_, key, EncodeRecord(*stored));
        continue;
      }
    }
    Clear(annotations_, key, keys);
    Clear(labels_, keys.Selector(KeyName(service.name)), keys);
  }
  return absl::OkStatus();
}

std::vector<Record> Draft::Stored(const std::string& name) const {
  std::vector<Record> records;
  for (const Dialect dialect : dialects_) {
    if (auto record = StoredIn(KeysOf(dialect), name)) records.push_back(*std::move(record));
  }
  if (!kratos_ || kratos_->name.empty()) return records;
  RecordDecoder decoder;
  if (const auto read = ReadKratos(*kratos_, pod_, decoder); read.ok()) {
    records.push_back(read->record.ToRecord());
  } else if (kratos_->name != name) {
    // The label alone says that another service has the pod.
    records.push_back({.service = {.name = kratos_->name}});
  }
  return records;
}

absl::StatusOr<KratosEntry> Draft::KratosEntryFor(const Record& record) const {
  if (kratos_ && !kratos_->name.empty() && kratos_->name != record.service.name) {
    return Invalid("it would be a second service beside ", Quote(kratos_->name),
                   ", and in the kratos dialect a pod holds one; deregister that first");
  }
  PODREG_RETURN_IF_ERROR(CheckKratosNodes(record.service, pod_));
  KratosEntry entry = EncodeKratos(record, pod_);
  RecordDecoder decoder;
  // Readers have a limit of their own.
  const absl::Status readable = ReadKratos(entry, pod_, decoder).status();
  if (!readable.ok()) return Invalid(readable.message());
  return entry;
}

absl::Status Draft::RemoveKratos(const Service& service, const std::string& owner) {
  if (!kratos_ || kratos_->name != service.name) return absl::OkStatus();
  RecordDecoder decoder;
  const absl::StatusOr<KratosRecord> stored = ReadKratos(*kratos_, pod_, decoder);
  if (stored.ok() && !IsFor(owner, stored->record.stamp)) return absl::OkStatus();
  if (!service.nodes.empty()) {
    if (!stored.ok()) return absl::OkStatus();
    Record declared = stored->record.ToRecord();
    Record given = declared;
    given.service.nodes.resize(stored->given_nodes);
    if (!RemoveNodes(service.nodes, pod_, declared)) return absl::OkStatus();
    RemoveNodes(service.nodes, pod_, given);
    if (!given.service.nodes.empty()) {
      return Invalid("the node on port ", given.service.nodes.front().port(),
                     " would stay, and the kratos dialect lists all of a pod's ports or none; ",
                     "deregister the whole service");
    }
  }
  SetKratos({});
  return absl::OkStatus();
}

void Draft::SetKratos(const KratosEntry& entry) {
  if (kratos_ == entry) return;
  ++edits_;
  kratos_ = entry;
  labels_[std::string(kKratosId)] = entry.id;
  labels_[std::string(kKratosName)] = entry.name;
  labels_[std::string(kKratosVersion)] = entry.version;
  annotations_[std::string(kKratosMetadata)] = entry.metadata;
  annotations_[std::string(kKratosProtocols)] = entry.protocols;
}

PodPatch Draft::NextPatch() const {
  PodPatch patch{.labels = Difference(labels_before_, labels_),
                 .annotations = Difference(annotations_before_, annotations_)};
  for (const Dialect dialect : dialects_) {
    const DialectKeys& keys = KeysOf(dialect);
    const bool typed = ValueOf(labels_before_, std::string(keys.type_label)) == kServiceLabel;
    for (auto next = patch.annotations.begin(); next != patch.annotations.end();) {
      const auto change = next++;
      auto& [key, text] = *change;
      if (!key.starts_with(keys.annotation_prefix) || !text || text->empty()) continue;
      const std::string selector = keys.Selector(key.substr(keys.annotation_prefix.size()));
      const bool gains_labels =
          (!typed || ValueOf(labels_before_, selector) != kServiceLabel) &&
          (patch.labels.contains(selector) || patch.labels.contains(std::string(keys.type_label)));
      if (!gains_labels && !GoNeedsADelete(keys, key)) continue;
      // The text waits for the next patch: Go watchers ignore a pod that enters their view. What
      // is there goes first, or the labels would bring it to life.
      if (ValueOf(annotations_before_, key).empty()) {
        patch.annotations.erase(change);
      } else {
        text.reset();
      }
    }
  }
  return patch;
}

// go-micro's cache keeps a node that an update drops, so such an entry is removed before it is
// replaced. That leaves a gap, which is harmless only where readers of podreg have no node to lose.
bool Draft::GoNeedsADelete(const DialectKeys& keys, const std::string& key) const {
  const std::optional<Record> old = RecordIn({key, ValueOf(annotations_before_, key)}, keys);
  const std::optional<Record> next = RecordIn({key, ValueOf(annotations_, key)}, keys);
  if (!old || !next) return false;
  std::set<std::string_view> ids;
  if (next->service.version == old->service.version) {
    for (const Node& node : next->service.nodes) ids.insert(node.id);
  }
  const auto kept = std::ranges::count_if(old->service.nodes,
                                          [&](const Node& node) { return ids.contains(node.id); });
  if (kept == std::ssize(old->service.nodes)) return false;
  // A reader that counts unready pods would miss the nodes that stay.
  return (old->stamp && !WhyFenced(*old->stamp, pod_).empty()) ||
         (pod_.pod_phase() == "Running" && !pod_.pod_ready() && kept == 0);
}

std::optional<Record> Draft::StoredIn(const DialectKeys& keys, const std::string& name) const {
  const std::string key = keys.Annotation(KeyName(name));
  return RecordIn({key, ValueOf(annotations_, key)}, keys);
}

bool Draft::IsLabelled(const DialectKeys& keys, const std::string& name) const {
  return ValueOf(labels_, std::string(keys.type_label)) == kServiceLabel &&
         ValueOf(labels_, keys.Selector(KeyName(name))) == kServiceLabel;
}

void Draft::Set(Strings& map, const std::string& key, const std::optional<std::string>& value) {
  if (ValueOf(map, key) == value.value_or("")) return;
  ++edits_;
  if (value) {
    map[key] = *value;
  } else {
    map.erase(key);
  }
}

void Draft::Clear(Strings& map, const std::string& key, const DialectKeys& keys) {
  Set(map, key, keys.blanks_on_removal ? std::optional<std::string>("") : std::nullopt);
}

}  // namespace podreg::internal

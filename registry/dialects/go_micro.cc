#include "registry/dialects/go_micro.h"

#include <algorithm>
#include <set>

#include "absl/strings/ascii.h"
#include "client/base/digest.h"
#include "client/base/status.h"
#include "registry/format/encode.h"
#include "registry/format/fence.h"
#include "registry/format/node.h"

namespace podreg::internal {
namespace {

// The value of both labels.
constexpr std::string_view kServiceLabel = "service";

std::optional<Record> RecordIn(std::string_view key_name, std::string_view text) {
  if (text.empty()) return std::nullopt;
  RecordDecoder decoder;
  const auto record = ReadAnnotation(key_name, text, decoder);
  return record.ok() ? std::optional((*record)->ToRecord()) : std::nullopt;
}

// go-micro's cache keeps a node that an update drops, so such an entry is removed before it is
// replaced. That leaves a gap, which is harmless only where readers of podreg have no node to lose.
bool GoNeedsADelete(const std::optional<Record>& old, const std::optional<Record>& next,
                    const Object& pod) {
  if (!old || !next) return false;
  std::set<std::string_view> ids;
  if (next->service.version == old->service.version) {
    for (const Node& node : next->service.nodes) ids.insert(node.id);
  }
  const auto kept = std::ranges::count_if(old->service.nodes,
                                          [&](const Node& node) { return ids.contains(node.id); });
  if (kept == std::ssize(old->service.nodes)) return false;
  // A reader that counts unready pods would miss the nodes that stay.
  return (old->stamp && !WhyFenced(*old->stamp, pod).empty()) ||
         (pod.pod_phase() == "Running" && !pod.pod_ready() && kept == 0);
}

}  // namespace

std::string GoMicroKeys::Selector(std::string_view key_name) const {
  return Cat(selector_prefix, key_name);
}

std::string GoMicroKeys::Annotation(std::string_view key_name) const {
  return Cat(annotation_prefix, key_name);
}

absl::StatusOr<PackedRecord*> ReadAnnotation(std::string_view key_name, std::string_view text,
                                             RecordDecoder& decoder) {
  PODREG_ASSIGN_OR_RETURN(PackedRecord* const record, decoder.Decode(text));
  if (record->name != key_name && KeyName(record->name) != key_name) {
    return absl::DataLossError(Cat("the name ", Quote(record->name), " does not give this key"));
  }
  std::erase_if(record->nodes, [](const PackedNode& node) { return node.address.empty(); });
  if (record->nodes.empty()) return absl::DataLossError("it has no node with an address");
  return record;
}

absl::Status GoMicroFormat::CheckName(std::string_view service) const {
  if (service.size() > keys_.longest_name) {
    return Invalid("the name has ", service.size(), " bytes, and the ", name(), " dialect allows ",
                   keys_.longest_name);
  }
  const auto may_bound = [](char c) { return absl::ascii_isalnum(static_cast<unsigned char>(c)); };
  const bool starts_the_key = keys_.selector_prefix.ends_with('/');
  if (may_bound(service.back()) && (!starts_the_key || may_bound(service.front()))) {
    return absl::OkStatus();
  }
  return Invalid("the name makes no valid key in the ", name(), " dialect: it must ",
                 starts_the_key ? "begin and " : "", "end with an ASCII letter or digit");
}

std::string GoMicroFormat::LabelSelector(std::string_view key_name) const {
  const std::string type = Cat(keys_.type_label, "=", kServiceLabel);
  return key_name.empty() ? type : Cat(type, ",", keys_.Selector(key_name), "=", kServiceLabel);
}

// Each key name that has its label or an annotation with text.
StoredEntries GoMicroFormat::Find(const Object& pod) const {
  StoredEntries halves;
  bool typed = false;
  for (const auto& [key, value] : pod.labels()) {
    if (value != kServiceLabel) continue;
    typed = typed || key == keys_.type_label;
    if (!key.starts_with(keys_.selector_prefix)) continue;
    halves.push_back({.key_name = key.substr(keys_.selector_prefix.size()), .has_own_label = true});
  }
  for (const auto& [key, value] : pod.annotations()) {
    if (value.empty() || !key.starts_with(keys_.annotation_prefix)) continue;
    halves.push_back({.key_name = key.substr(keys_.annotation_prefix.size()), .text = value});
  }
  // Sorted, so that a pod with thousands of entries does not cost their square.
  std::ranges::sort(halves, {}, &StoredEntry::key_name);
  StoredEntries entries;
  for (const StoredEntry& half : halves) {
    if (entries.empty() || entries.back().key_name != half.key_name) entries.push_back(half);
    if (half.has_own_label) {
      entries.back().has_own_label = true;
    } else {
      entries.back().text = half.text;
    }
  }
  for (StoredEntry& entry : entries) {
    entry.has_type_label = typed;
    entry.digest = Digest(typed, entry.has_own_label, entry.text);
  }
  return entries;
}

EntryReading GoMicroFormat::Read(const Object& pod, const StoredEntry& entry,
                                 RecordDecoder& decoder) const {
  const auto key = [&] { return keys_.Annotation(entry.key_name); };
  if (entry.text.empty()) return {.fault = Cat("the annotation ", key(), " is missing or empty")};
  const bool labelled = entry.has_type_label && entry.has_own_label;
  const absl::StatusOr<PackedRecord*> record = ReadAnnotation(entry.key_name, entry.text, decoder);
  if (!record.ok()) {
    const absl::string_view cause = record.status().message();
    return {.fault = Cat("the annotation ", key(), " is skipped: ", cause),
            .warning = labelled ? Cat("skipping ", key(), " on pod ", pod.namespace_name(), "/",
                                      pod.name(), ": ", cause)
                                : ""};
  }
  if (labelled) return {.record = *record};
  const std::string label =
      entry.has_type_label ? keys_.Selector(entry.key_name) : Cat(keys_.type_label);
  return {.record = *record, .fault = Cat("the label ", label, "=", kServiceLabel, " is missing")};
}

std::optional<Record> GoMicroFormat::Holder(const PodEdit& edit, const std::string& service) const {
  const std::string key_name = KeyName(service);
  return RecordIn(key_name, edit.annotations.Get(keys_.Annotation(key_name)));
}

absl::Status GoMicroFormat::Put(const Record& record, PodEdit& edit) const {
  const std::string& service = record.service.name;
  const std::string key = keys_.Annotation(KeyName(service));
  const std::string selector = keys_.Selector(KeyName(service));
  const std::string text = EncodeRecord(record);
  if (edit.annotations.Get(key) != text && edit.labels.Get(keys_.type_label) == kServiceLabel &&
      edit.labels.Get(selector) == kServiceLabel) {
    if (const auto holder = Holder(edit, service); holder && holder->service.name != service) {
      return absl::AlreadyExistsError(
          Cat("the service ", Quote(holder->service.name), " holds the key ", key, " on this pod"));
    }
  }
  edit.annotations.Set(key, text);
  edit.labels.Set(keys_.type_label, kServiceLabel);
  edit.labels.Set(selector, kServiceLabel);
  return absl::OkStatus();
}

absl::Status GoMicroFormat::Remove(const Service& service, const std::string& owner,
                                   PodEdit& edit) const {
  const std::string key = keys_.Annotation(KeyName(service.name));
  std::optional<Record> stored = Holder(edit, service.name);
  if (stored && (!MayRemove(owner, stored->stamp) || stored->service.name != service.name)) {
    return absl::OkStatus();
  }
  if (!service.nodes.empty()) {
    if (!stored || !RemoveNodes(service.nodes, edit.pod, *stored)) return absl::OkStatus();
    if (!stored->service.nodes.empty()) {
      edit.annotations.Set(key, EncodeRecord(*stored));
      return absl::OkStatus();
    }
  }
  const auto clear = [this](EditedPairs& pairs, const std::string& cleared) {
    if (pairs.Get(cleared).empty()) return;
    pairs.Set(cleared, keys_.blanks_on_removal ? std::optional("") : std::nullopt);
  };
  clear(edit.annotations, key);
  clear(edit.labels, keys_.Selector(KeyName(service.name)));
  return absl::OkStatus();
}

void GoMicroFormat::HoldBack(const PodEdit& edit, PodPatch& patch) const {
  const bool typed = edit.labels.Stored(keys_.type_label) == kServiceLabel;
  for (auto next = patch.annotations.begin(); next != patch.annotations.end();) {
    const auto change = next++;
    auto& [key, text] = *change;
    if (!key.starts_with(keys_.annotation_prefix) || !text || text->empty()) continue;
    const std::string key_name = key.substr(keys_.annotation_prefix.size());
    const std::string selector = keys_.Selector(key_name);
    const std::string_view old = edit.annotations.Stored(key);
    const bool gains_labels =
        (!typed || edit.labels.Stored(selector) != kServiceLabel) &&
        (patch.labels.contains(selector) || patch.labels.contains(keys_.type_label));
    if (!gains_labels &&
        !GoNeedsADelete(RecordIn(key_name, old), RecordIn(key_name, *text), edit.pod)) {
      continue;
    }
    // The text waits for the next patch: Go watchers ignore a pod that enters their view. What is
    // there goes first, or the labels would bring it to life.
    if (old.empty()) {
      patch.annotations.erase(change);
    } else {
      text.reset();
    }
  }
}

}  // namespace podreg::internal

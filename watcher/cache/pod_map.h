// What each pod has announced, and the difference that an event makes to it.
#pragma once

#include <cstdint>
#include <memory>

#include "absl/container/inlined_vector.h"
#include "watcher/cache/object_key.h"
#include "watcher/cache/store.h"

namespace podreg::internal {

// Positions in a pod's annotations, in the order of their keys.
using AnnotationList = absl::InlinedVector<uint32_t, 4>;

// Without `before` it is a create, without `after` a delete, and with both an update.
template <typename Entry>
struct EntryChange {
  std::shared_ptr<const Entry> before{};
  std::shared_ptr<const Entry> after{};
};

template <typename Entry>
using EntryChanges = absl::InlinedVector<EntryChange<Entry>, 1>;

// An entry is an annotation that the rules pick out. It is decoded when its pod is first live,
// and again only if its text changes, or what the rules read of the pod. Not thread-safe.
template <typename Entry>
class PodMap {
 public:
  class Rules {
   public:
    virtual ~Rules() = default;
    virtual bool IsLive(const Object& pod) const = 0;
    virtual AnnotationList FindEntries(const Object& pod) const = 0;
    // Whether one text gives the same entry on both states of a pod.
    virtual bool DecodesAlike(const Object& before, const Object& after) const = 0;
    // Null if the entry yields nothing. `new_text` is false if this text was decoded before.
    virtual std::shared_ptr<const Entry> Decode(const Object& pod, KeyValue annotation,
                                                bool new_text) = 0;
  };

  // `rules` must outlive the map.
  explicit PodMap(Rules& rules) : rules_(rules) {}

  // Makes room for a first list, in one step.
  void Reserve(size_t pods) { pods_.reserve(pods); }

  // Appends to `out`. A delete is built from what the map holds, never from the incoming pod.
  void Apply(const ObjectChange& change, EntryChanges<Entry>& out) {
    Pod old;
    if (auto known = pods_.extract(change.object())) old = std::move(known.value());
    Pod now = change.after ? Read(change.after, old, out) : Pod();
    for (KnownEntry& gone : old.entries) {
      if (gone.live && gone.entry) out.push_back({.before = std::move(gone.entry)});
    }
    if (!now.entries.empty()) pods_.insert(std::move(now));
  }

 private:
  struct KnownEntry {
    std::shared_ptr<const Entry> entry{};
    uint32_t annotation = 0;
    bool text_was_decoded = false;
    bool entry_is_current = false;
    bool live = false;
  };

  struct Pod {
    ObjectPtr object{};
    absl::InlinedVector<KnownEntry, 1> entries{};

    KeyValue Text(const KnownEntry& known) const { return object->annotations()[known.annotation]; }
  };

  // Takes the entries that carry over out of `old`.
  Pod Read(const ObjectPtr& object, Pod& old, EntryChanges<Entry>& out) {
    Pod now{.object = object};
    const bool live = rules_.IsLive(*object);
    const bool same_pod = old.object && old.object->uid() == object->uid();
    const bool same_context = same_pod && rules_.DecodesAlike(*old.object, *object);
    auto* previous = same_pod ? old.entries.begin() : old.entries.end();
    for (const uint32_t annotation : rules_.FindEntries(*object)) {
      KnownEntry& known =
          now.entries.emplace_back(KnownEntry{.annotation = annotation, .live = live});
      const KeyValue text = now.Text(known);
      while (previous != old.entries.end() && old.Text(*previous).first < text.first) ++previous;
      EntryChange<Entry> change;
      if (previous != old.entries.end() && old.Text(*previous).first == text.first) {
        known.text_was_decoded = previous->text_was_decoded && old.Text(*previous) == text;
        known.entry_is_current =
            previous->entry_is_current && known.text_was_decoded && same_context;
        if (known.entry_is_current) known.entry = previous->entry;
        if (previous->live) change.before = previous->entry;
        previous->entry = nullptr;
      }
      if (live && !known.entry_is_current) {
        known.entry = rules_.Decode(*object, text, !known.text_was_decoded);
        known.text_was_decoded = known.entry_is_current = true;
      }
      if (live) change.after = known.entry;
      if (change.before != change.after) out.push_back(std::move(change));
    }
    return now;
  }

  Rules& rules_;
  ObjectSet<Pod> pods_;
};

}  // namespace podreg::internal

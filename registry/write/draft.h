// The labels and annotations that a pod should have, and the next patch toward them. Pure.
#pragma once

#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "podreg/registry/options.h"
#include "registry/format/dialect.h"
#include "registry/format/kratos.h"
#include "registry/format/record.h"
#include "registry/sources/pod_access.h"

namespace podreg::internal {

// It starts as the pod is, and takes edits in order. The pod must outlive it.
class Draft {
 public:
  Draft(const Object& pod, std::span<const Dialect> dialects);

  // Replaces the services' entries: all of them or, on an error, none. With an `owner` they are
  // stamped. The services must have passed CheckServices.
  absl::Status Put(std::span<const Service> services, const std::string& owner);

  // Removes the service's nodes, or with none its entry. With an `owner`, a valid entry that does
  // not carry it is left alone. InvalidArgument, with nothing removed, if a dialect cannot lose
  // those nodes and keep the others.
  absl::Status Remove(const Service& service, const std::string& owner);

  // The valid records under the key that `name` gives, one for each dialect that has any. For
  // Kratos, that is the pod's one entry.
  std::vector<Record> Stored(const std::string& name) const;

  // Grows with each edit that changes something.
  size_t edits() const { return edits_; }

  // Empty if the pod is as drafted. A new entry takes two patches.
  PodPatch NextPatch() const;

 private:
  using Strings = std::map<std::string, std::string>;

  absl::StatusOr<KratosEntry> KratosEntryFor(const Record& record) const;
  absl::Status RemoveKratos(const Service& service, const std::string& owner);
  void SetKratos(const KratosEntry& entry);

  // For go-micro's dialects.
  std::optional<Record> StoredIn(const DialectKeys& keys, const std::string& name) const;
  bool IsLabelled(const DialectKeys& keys, const std::string& name) const;
  void Set(Strings& map, const std::string& key, const std::optional<std::string>& value);
  void Clear(Strings& map, const std::string& key, const DialectKeys& keys);
  bool GoNeedsADelete(const DialectKeys& keys, const std::string& key) const;

  const Object& pod_;
  // Those of go-micro.
  std::vector<Dialect> dialects_;
  // As drafted. Unset if that dialect is not written.
  std::optional<KratosEntry> kratos_;
  const Strings labels_before_;
  const Strings annotations_before_;
  Strings labels_;
  Strings annotations_;
  size_t edits_ = 0;
};

}  // namespace podreg::internal

// The labels and annotations that a pod should have, and the next patch toward them. Pure.
#pragma once

#include <functional>
#include <span>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "registry/dialects/dialect.h"

namespace podreg::internal {

// It starts as the pod is, and takes edits in order. The pod and the dialects must outlive it.
class Draft {
 public:
  Draft(const Object& pod, std::span<const Dialect> dialects) : edit_{pod}, dialects_(dialects) {}

  // Replaces the services' entries: all of them or, on an error, none. With an `owner` they are
  // stamped. The services must have passed CheckServices.
  absl::Status Put(std::span<const Service> services, const std::string& owner);

  // Removes the service's nodes, or with none its entry. With an `owner`, a valid entry that does
  // not carry it is left alone. InvalidArgument, with nothing removed, if a dialect cannot lose
  // those nodes and keep the others.
  absl::Status Remove(const Service& service, const std::string& owner);

  // The valid records that a write of `name` would meet, one for each dialect that has any.
  std::vector<Record> Stored(const std::string& name) const;

  // Grows with each edit that changes something.
  size_t edits() const { return edit_.labels.edits() + edit_.annotations.edits(); }

  // Empty if the pod is as drafted. A new entry takes two patches.
  PodPatch NextPatch() const;

 private:
  // Undoes what `edit` did, if it fails.
  absl::Status AllOrNothing(const std::function<absl::Status()>& edit);

  PodEdit edit_;
  const std::span<const Dialect> dialects_;
};

}  // namespace podreg::internal

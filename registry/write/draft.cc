#include "registry/write/draft.h"

#include "client/base/status.h"
#include "registry/format/fence.h"
#include "registry/format/node.h"
#include "registry/write/check.h"

namespace podreg::internal {
namespace {

Record RecordFor(const Service& service, const Object& pod, const std::string& owner) {
  Record record{.service = service};
  for (Node& node : record.service.nodes) {
    CompleteNode(node.id, node.address, record.wildcards.emplace_back(Wildcard::kNone), pod);
  }
  if (!owner.empty()) record.stamp = StampFor(pod, owner);
  return record;
}

}  // namespace

absl::Status Draft::AllOrNothing(const std::function<absl::Status()>& edit) {
  const size_t labels = edit_.labels.edits();
  const size_t annotations = edit_.annotations.edits();
  absl::Status status = edit();
  if (status.ok()) return status;
  edit_.labels.UndoTo(labels);
  edit_.annotations.UndoTo(annotations);
  return status;
}

absl::Status Draft::Put(std::span<const Service> services, const std::string& owner) {
  return AllOrNothing([&] {
    for (const Service& service : services) {
      PODREG_RETURN_IF_ERROR(CheckIds(service, edit_.pod));
      const Record record = RecordFor(service, edit_.pod, owner);
      for (const Dialect dialect : dialects_) {
        PODREG_RETURN_IF_ERROR(FormatOf(dialect).Put(record, edit_));
      }
    }
    return CheckSize(edit_.annotations.bytes());
  });
}

absl::Status Draft::Remove(const Service& service, const std::string& owner) {
  return AllOrNothing([&] {
    for (const Dialect dialect : dialects_) {
      PODREG_RETURN_IF_ERROR(FormatOf(dialect).Remove(service, owner, edit_));
    }
    return absl::OkStatus();
  });
}

std::vector<Record> Draft::Stored(const std::string& name) const {
  std::vector<Record> records;
  for (const Dialect dialect : dialects_) {
    if (auto record = FormatOf(dialect).Holder(edit_, name)) records.push_back(*std::move(record));
  }
  return records;
}

PodPatch Draft::NextPatch() const {
  PodPatch patch{.labels = edit_.labels.changes(), .annotations = edit_.annotations.changes()};
  for (const Dialect dialect : dialects_) FormatOf(dialect).HoldBack(edit_, patch);
  return patch;
}

}  // namespace podreg::internal

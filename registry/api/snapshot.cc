#include "podreg/registry/snapshot.h"

#include <algorithm>
#include <mutex>

#include "registry/api/snapshot_control.h"

namespace podreg {

struct Snapshot::Contents : State {
  std::shared_ptr<const internal::SnapshotSource> source;
  std::once_flag versions_built;
  std::vector<Service> versions;
  std::once_flag by_namespace_built;
  std::map<std::string, std::vector<Service>> by_namespace;
};

Snapshot::Snapshot(std::vector<Service> versions) : state_(std::make_shared<Contents>()) {
  std::ranges::sort(versions, {}, &Service::version);
  for (Service& service : versions) {
    if (!std::ranges::is_sorted(service.nodes, {}, &Node::id)) {
      std::ranges::sort(service.nodes, {}, &Node::id);
    }
  }
  contents().versions = std::move(versions);
}

Snapshot::Contents& Snapshot::contents() const { return static_cast<Contents&>(*state_); }

const std::vector<Service>& Snapshot::versions() const {
  Contents& own = contents();
  if (own.source)
    std::call_once(own.versions_built, [&] { own.versions = own.source->Versions(); });
  return own.versions;
}

bool Snapshot::empty() const { return !contents().source && contents().versions.empty(); }

namespace internal {

Snapshot SnapshotControl::Make(std::shared_ptr<const SnapshotSource> source) {
  auto contents = std::make_shared<Snapshot::Contents>();
  contents->source = std::move(source);
  return Snapshot(std::move(contents));
}

const std::shared_ptr<const SnapshotSource>& SnapshotControl::SourceOf(const Snapshot& snapshot) {
  return snapshot.contents().source;
}

const std::vector<Service>& SnapshotControl::VersionsFor(const Snapshot& snapshot,
                                                         const std::string& namespace_name) {
  Snapshot::Contents& own = snapshot.contents();
  if (!own.source || namespace_name.empty()) return snapshot.versions();
  std::call_once(own.by_namespace_built,
                 [&] { own.by_namespace = own.source->VersionsByNamespace(); });
  const auto found = own.by_namespace.find(namespace_name);
  return found == own.by_namespace.end() ? snapshot.versions() : found->second;
}

}  // namespace internal
}  // namespace podreg

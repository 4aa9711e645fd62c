// The reading half of a built-in registry, over any source of views.
#pragma once

#include <memory>
#include <string_view>
#include <vector>

#include "podreg/registry/registry.h"
#include "registry/read/view_table.h"

namespace podreg::internal {

// A backend derives from it, and adds the writes.
class IndexedRegistry : public Registry {
 public:
  IndexedRegistry(std::shared_ptr<ViewSource> source, const RegistryOptions& options)
      : views_(std::move(source), options) {}

  absl::StatusOr<Snapshot> GetService(std::string_view name) final { return views_.Get(name); }
  absl::StatusOr<std::vector<Service>> ListServices() final { return ListMatching({}); }
  absl::StatusOr<Watcher> Watch(const WatchOptions& options) final {
    return WatchMatching(options, {});
  }
  absl::Status WaitForSync(std::string_view name, const CallOptions& call) final;
  HealthReport Health() override { return views_.Health(); }
  RegistryStats Stats() final { return views_.Stats(); }

  // The matching nodes of the target's service, or of every service if it names none.
  absl::StatusOr<std::vector<Service>> ListMatching(const Target& target);

  // As Watch, but a node that starts to match is created, and one that stops is deleted, with the
  // last value that matched.
  absl::StatusOr<Watcher> WatchMatching(const WatchOptions& options, const Filter& filter);

  // One for each service that has a live node, by name; only that of `name`, unless it is empty.
  absl::StatusOr<std::vector<Snapshot>> Snapshots(const std::string& name);

  // The index of every service. It does not wait for the first sync.
  absl::StatusOr<std::shared_ptr<Index>> StartIndex() { return views_.StartAll(); }

 protected:
  HealthReport HealthWith(const HealthReport& writing) {
    HealthReport whole = views_.Health();
    if (!writing.synced()) MergeHealth(writing, whole);
    return whole;
  }

  ViewTable views_;
};

// InvalidArgument if no backend can work with them. It sorts the dialects, and drops repeats.
absl::Status CheckOptions(RegistryOptions& options);

}  // namespace podreg::internal

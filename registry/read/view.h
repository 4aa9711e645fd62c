// A view is an index, and what feeds it. Each way of reading is a source of views.
#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "podreg/registry/registry.h"
#include "registry/sources/service_access.h"
#include "registry/state/index.h"
#include "watcher/cache/store.h"

namespace podreg::internal {

// Each fills an index for as long as it lives.
using Feeds = std::vector<std::shared_ptr<void>>;

struct View {
  View(const Liveness& liveness, std::shared_ptr<Counters> counters, bool quiet = false)
      : index(liveness, std::move(counters), quiet) {}

  Index index;
  Feeds feeds;
};

inline Liveness LivenessOf(const RegistryOptions& options) {
  return {.include_not_ready = options.include_not_ready,
          .include_cordoned = options.include_cordoned};
}

// Thread-safe.
class ViewSource {
 public:
  ViewSource(NamespaceScope read, std::string where, size_t watches,
             std::shared_ptr<ServiceAccess> holders)
      : namespaces(std::move(read)),
        scope(std::move(where)),
        watches_per_view(watches),
        services(std::move(holders)) {}
  virtual ~ViewSource() = default;

  // Starts to fill `index` with at least `service`, or with every service if that is empty. It must
  // not block.
  virtual absl::StatusOr<Feeds> Feed(Index& index, const std::string& service) = 0;

  // InvalidArgument unless a service can have this name.
  virtual absl::Status CheckName(std::string_view name) const = 0;

  // Ends whatever else the source keeps, once it has been idle for RegistryOptions::idle_timeout.
  virtual void EndIdle() {}

  const NamespaceScope namespaces;
  // Such as "in namespace shop".
  const std::string scope;
  // What one view counts for, against RegistryOptions::max_named_views.
  const size_t watches_per_view;
  // Where the policies are. Null if the states that it makes have theirs.
  const std::shared_ptr<ServiceAccess> services;
};

// Makes `store` a source of `index`: it gives the index its health and position, counts its events
// and errors, and passes its changes to `apply`. `explain` may reword an error.
template <typename Item, typename Apply>
std::shared_ptr<void> FeedFromStore(
    std::shared_ptr<StoreOf<Item>> store, Index& index, const Apply& apply,
    absl::Status (*explain)(const absl::Status&) = [](const absl::Status& same) { return same; }) {
  index.positions().Add(store->position());
  typename StoreOf<Item>::Listener listener;
  listener.on_changes = [&index, apply](auto changes, ChangeCause cause) {
    if (!index.quiet() && cause == ChangeCause::kEvent) ++index.counters()->events;
    if (!index.quiet() && cause == ChangeCause::kRelist) ++index.counters()->relists;
    apply(changes, cause);
  };
  listener.on_health = [&index, explain, source = index.AddSource()](HealthReport health) {
    if (!index.quiet() && !health.synced() && !health.last_error.ok()) ++index.counters()->errors;
    health.last_error = explain(health.last_error);
    index.SetHealth(source, health);
  };
  return std::make_shared<typename StoreOf<Item>::Attachment>(std::move(store),
                                                              std::move(listener));
}

}  // namespace podreg::internal

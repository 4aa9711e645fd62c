// Shared informers: follow any Kubernetes resource through callbacks.
//
// A client has one informer, and so one watch at the server, for each distinct query. It runs for
// as long as it has a subscriber or a SharedInformer. What a subscriber can rely on:
//  - It first gets an add for each object that exists, and then the changes in order.
//  - Objects with different uids never merge: a recreated one is a delete and then an add.
//  - After an outage it gets exactly the difference.
//  - If it falls behind, its changes to one object merge into one. It misses no final state.
#pragma once

#include <functional>
#include <memory>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "podreg/client/client.h"
#include "podreg/watcher/subscription.h"

namespace podreg {

// Each is optional. All run on the subscription's thread, and may keep the objects.
struct InformerHandlers {
  std::function<void(const ObjectPtr& object)> on_add{};
  std::function<void(const ObjectPtr& before, const ObjectPtr& after)> on_update{};
  // Gets the object as the handlers last saw it.
  std::function<void(const ObjectPtr& object)> on_delete{};
  // Runs after the first sync and after each later batch: the moment to act on what was gathered.
  std::function<void()> on_batch_end{};
  // If positive, on_update is called this often for every object, with `before == after`.
  Duration resync_period{};
};

// An informer's cache, for lookups. It changes before any handler is told, so what a handler finds
// there is never older than the change that it was given, and may be newer. Thread-safe. Copies
// share the cache, and a handler may hold one.
class [[nodiscard]] SharedInformer {
 public:
  // Returns at once.
  static absl::StatusOr<SharedInformer> Open(const std::shared_ptr<Client>& client,
                                             const Query& query);

  // Moving copies, so that none is ever left empty.
  SharedInformer(const SharedInformer&) = default;
  SharedInformer& operator=(const SharedInformer&) = default;

  // Blocks until the first list has arrived. If it fails it returns the cause, while the informer
  // goes on trying. Handlers run only after that list.
  absl::Status WaitForSync(const CallOptions& call = {}) const;

  // From memory, also during an outage. NotFound means that the cache has no such object. Before
  // the first list it gives Unavailable, or why that list failed. An empty namespace is the
  // query's, or the client's default in a query of all. A kind without namespaces ignores it.
  absl::StatusOr<ObjectPtr> Get(std::string_view namespace_name, std::string_view name) const;

  // The cache at one moment, sorted by namespace and name. Before the first list it fails as Get
  // does.
  absl::StatusOr<std::vector<ObjectPtr>> List() const;

  HealthReport health() const;

  // Returns at once; Subscription::WaitForSync gives the outcome of the first list.
  absl::StatusOr<Subscription> Subscribe(InformerHandlers handlers) const;

 private:
  struct State;
  explicit SharedInformer(std::shared_ptr<const State> state) : state_(std::move(state)) {}

  std::shared_ptr<const State> state_;
};

// SharedInformer::Open and Subscribe, for handlers that look nothing up. Thread-safe.
absl::StatusOr<Subscription> Inform(const std::shared_ptr<Client>& client, const Query& query,
                                    InformerHandlers handlers);

}  // namespace podreg

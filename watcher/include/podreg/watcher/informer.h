// Shared informers: follow any Kubernetes resource through callbacks.
//
// A client has one informer, and so one watch at the server, for each distinct query. It starts
// with its first subscriber and stops with its last. What a subscriber can rely on:
//  - It first gets an add for each object that exists, and then the changes in order.
//  - Objects with different uids never merge: a recreated one is a delete and then an add.
//  - After an outage it gets exactly the difference.
//  - If it falls behind, its changes to one object merge into one. It misses no final state.
#pragma once

#include <functional>
#include <memory>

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

// Thread-safe. Returns at once; Subscription::WaitForSync gives the outcome of the first list.
absl::StatusOr<Subscription> Inform(const std::shared_ptr<Client>& client, const Query& query,
                                    InformerHandlers handlers);

}  // namespace podreg

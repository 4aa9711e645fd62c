// For plugins that mirror a registry into a framework and must never block.
#pragma once

#include <functional>
#include <memory>
#include <set>
#include <string>

#include "absl/status/statusor.h"
#include "podreg/registry/registry.h"
#include "podreg/registry/target.h"

namespace podreg {

// Returns at once, and retries the first sync until it succeeds. `on_change` runs on the
// subscription's thread: once after that sync, with no names, and then with the names of the
// services in each burst of changes. It reads their state with GetService, which by then answers
// from memory. Whatever that gives, any later state brings another call. An empty `service` means
// all. For a name that no service can have, it runs once and the subscription ends with
// InvalidArgument. Thread-safe.
absl::StatusOr<Subscription> Follow(
    const std::shared_ptr<Registry>& registry, const std::string& service,
    std::function<void(const std::set<std::string>& changed)> on_change);

// The same for all services, for a plugin that directs calls: it follows their policies too.
absl::StatusOr<Subscription> FollowEveryTarget(
    const std::shared_ptr<Registry>& registry,
    std::function<void(const std::set<std::string>& changed)> on_change);

// As that, for the service of one target, in the namespace that its calls go to; `on_change` asks a
// TargetResolver. If `registry` was not opened for that namespace and the right to read it is
// lacking, `on_change` runs for that too, and the resolver gives the cause.
absl::StatusOr<Subscription> FollowTarget(const std::shared_ptr<Registry>& registry,
                                          const Target& target, std::function<void()> on_change);

}  // namespace podreg

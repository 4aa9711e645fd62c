// Subscriptions to the results of any backend.
#pragma once

#include <functional>
#include <memory>

#include "podreg/registry/registry.h"
#include "watcher/delivery/engine.h"

namespace podreg::internal {

// Hands each result of a watcher to a callback.
class WatcherFeed : public Feed {
 public:
  using Callback = std::function<void(const Result&)>;

  // It keeps `registry` alive, which may be null.
  WatcherFeed(std::shared_ptr<Registry> registry, Watcher watcher, Callback callback)
      : registry_(std::move(registry)),
        watcher_(std::move(watcher)),
        callback_(std::move(callback)) {}

  // A watcher exists only from its first sync on.
  absl::Status Sync(const std::stop_token& /*stop*/) override { return absl::OkStatus(); }
  absl::StatusOr<Delivered> DeliverNext(bool wait, const std::stop_token& stop) override;
  void Interrupt() override { watcher_.Stop(); }

 protected:
  const std::shared_ptr<Registry> registry_;
  Watcher watcher_;

 private:
  const Callback callback_;
};

// For a subscription that reads from `registry`.
std::function<HealthReport()> HealthOf(std::weak_ptr<Registry> registry);

}  // namespace podreg::internal

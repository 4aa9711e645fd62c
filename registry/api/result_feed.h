// Carries results to callbacks, on a subscription's thread.
#pragma once

#include <functional>
#include <memory>
#include <utility>

#include "podreg/registry/registry.h"

namespace podreg::internal {

// A Watcher with one reader, which only borrows each result. So its memory can be reused.
class ResultFeed {
 public:
  virtual ~ResultFeed() = default;

  // The result lasts until the next call.
  virtual absl::StatusOr<const Result*> Borrow(Deadline deadline) = 0;

  // Thread-safe.
  virtual void Stop() = 0;
};

// The feed of any backend.
class WatcherFeed final : public ResultFeed {
 public:
  explicit WatcherFeed(Watcher watcher) : watcher_(std::move(watcher)) {}

  absl::StatusOr<const Result*> Borrow(Deadline deadline) override;
  void Stop() override { watcher_.Stop(); }

 private:
  const Watcher watcher_;
  Result result_;
};

// Passes on each result, and calls `on_drained` whenever none is waiting or a burst has grown long,
// until that returns false. Gives OK if it was stopped.
absl::Status Pump(ResultFeed& feed, const std::stop_token& stop,
                  const std::function<void(const Result&)>& on_result,
                  const std::function<bool()>& on_drained);

// For a subscription that reads from `registry`.
std::function<HealthReport()> HealthOf(std::weak_ptr<Registry> registry);

using FeedOpener = std::function<absl::StatusOr<std::shared_ptr<ResultFeed>>()>;

// Registry::Subscribe, on the feed that `open` gives.
absl::StatusOr<Subscription> SubscribeToFeed(Registry& registry, const FeedOpener& open,
                                             std::function<void(const Result&)> callback);

}  // namespace podreg::internal

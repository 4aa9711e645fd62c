// A view is an index of nodes, and what fills it. Each way of reading is a source of views.
#pragma once

#include <atomic>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "podreg/registry/registry.h"
#include "registry/read/node_index.h"

namespace podreg::internal {

// Shared by a registry's views, so that they go on when a view ends. RegistryStats describes them.
struct Counters {
  std::atomic<uint64_t> events = 0;
  std::atomic<uint64_t> relists = 0;
  std::atomic<uint64_t> errors = 0;
  std::atomic<uint64_t> skipped_entries = 0;
  std::atomic<uint64_t> revision = 1;
};

// Thread-safe. A subclass fills the index for as long as it lives.
class View {
 public:
  virtual ~View() = default;

  // OK from the first sync on. Before it, the cause as soon as an attempt has failed; never
  // NotFound or InvalidArgument, which would pass for an answer.
  virtual absl::Status WaitForSync(const CallOptions& call) const = 0;
  // Waits for a change that is being applied.
  virtual HealthReport health() const = 0;

  NodeIndex& index() { return index_; }

 private:
  NodeIndex index_;
};

// Thread-safe.
class ViewSource {
 public:
  virtual ~ViewSource() = default;

  // A view of at least `service`, or of every service if it is empty. It must not block.
  virtual absl::StatusOr<std::shared_ptr<View>> Open(const std::string& service,
                                                     const std::shared_ptr<Counters>& counters) = 0;

  // InvalidArgument unless a service can have this name.
  virtual absl::Status CheckName(std::string_view name) const = 0;

  // Such as "in namespace shop".
  virtual std::string DescribeScope() const = 0;

  // What one view counts for, against RegistryOptions::max_named_views.
  virtual size_t WatchesPerView() const = 0;

  // Ends whatever else the source keeps, once it has been idle for RegistryOptions::idle_timeout.
  virtual void EndIdle() {}
};

}  // namespace podreg::internal

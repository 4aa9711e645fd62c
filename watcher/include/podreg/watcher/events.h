// One stream of creates, updates and deletes over any kinds, custom resources included.
#pragma once

#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "podreg/client/client.h"
#include "podreg/watcher/subscription.h"

namespace podreg {

struct ResourceEvent {
  enum class Operation { kCreate, kUpdate, kDelete };

  Operation operation = Operation::kCreate;
  std::string kind{};
  // Empty for a kind that has no namespaces.
  std::string namespace_name{};
  std::string name{};

  // "NAMESPACE/NAME", or the name alone.
  std::string key() const { return namespace_name.empty() ? name : namespace_name + "/" + name; }

  bool operator==(const ResourceEvent&) const = default;
};

// "create", "update" or "delete".
std::string_view ToString(ResourceEvent::Operation operation);

struct EventListenerOptions {
  // As Client::Discover takes them: "ConfigMap", "nodes", "widgets.example.com".
  std::vector<std::string> kinds{};
  // None means the client's default namespace.
  std::vector<std::string> namespaces{};
  // If set, a kind that the server does not have is passed to it, before ListenToEvents returns,
  // and skipped. Otherwise such a kind is an error. It is always one if no kind is left.
  std::function<void(const std::string& kind, const absl::Status& why)> on_unknown_kind{};
  // Bounds discovery and the first lists.
  CallOptions call{};
};

// Blocks until every kind has been listed; on an error nothing is left running and the sink was
// never called. Objects that exist at the start come as creates. Only metadata is fetched. The
// sink runs on the subscription's thread, with the guarantees in informer.h. Thread-safe.
absl::StatusOr<Subscription> ListenToEvents(const std::shared_ptr<Client>& client,
                                            const EventListenerOptions& options,
                                            std::function<void(const ResourceEvent&)> sink);

}  // namespace podreg

#include "podreg/watcher/events.h"

#include <algorithm>

#include "client/base/guarded.h"
#include "client/base/status.h"
#include "client/scope.h"
#include "watcher/cache/pool.h"
#include "watcher/delivery/store_feed.h"

namespace podreg {
namespace internal {
namespace {

absl::StatusOr<std::vector<Query>> QueriesFor(Client& client, const EventListenerOptions& options) {
  std::vector<Query> queries;
  absl::Status none_left = Invalid("no kind was given");
  for (const std::string& kind : options.kinds) {
    const absl::StatusOr<Resource> resource = client.Discover(kind, options.call);
    if (absl::IsNotFound(resource.status()) && options.on_unknown_kind) {
      CallUser(options.on_unknown_kind, kind, resource.status());
      none_left = resource.status();
      continue;
    }
    PODREG_RETURN_IF_ERROR(resource.status());
    for (const std::string& name : ScopedNamespaces(client, options.namespaces)) {
      const Query query = Scoped(client, {.resource = *resource,
                                          .namespace_name = name,
                                          .representation = Representation::kMetadata});
      if (std::ranges::count(queries, query) == 0) queries.push_back(query);
    }
  }
  if (queries.empty()) return none_left;
  return queries;
}

}  // namespace
}  // namespace internal

std::string_view ToString(ResourceEvent::Operation operation) {
  if (operation == ResourceEvent::Operation::kCreate) return "create";
  return operation == ResourceEvent::Operation::kUpdate ? "update" : "delete";
}

absl::StatusOr<Subscription> ListenToEvents(const std::shared_ptr<Client>& client,
                                            const EventListenerOptions& options,
                                            std::function<void(const ResourceEvent&)> sink) {
  if (!client || !sink) return internal::Invalid("the client or the sink is empty");
  PODREG_ASSIGN_OR_RETURN(const std::vector<Query> queries, internal::QueriesFor(*client, options));
  internal::StoreFeedOptions feed;
  for (const Query& query : queries) {
    PODREG_ASSIGN_OR_RETURN(feed.sources.emplace_back(), internal::AcquireInformer(client, query));
  }
  for (const auto& source : feed.sources)
    PODREG_RETURN_IF_ERROR(source->health().WaitForSync(options.call));

  feed.on_change = [queries, sink = std::move(sink)](size_t source,
                                                     const internal::ObjectChange& change) {
    using enum ResourceEvent::Operation;
    const ResourceEvent::Operation if_known = change.after ? kUpdate : kDelete;
    sink({.operation = change.before ? if_known : kCreate,
          .kind = queries[source].resource.kind,
          .namespace_name = std::string(change.object()->namespace_name()),
          .name = std::string(change.object()->name())});
  };
  return internal::SubscribeToStores(std::move(feed));
}

}  // namespace podreg

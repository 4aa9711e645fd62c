#include "podreg/watcher/informer.h"

#include "client/base/status.h"
#include "client/scope.h"
#include "watcher/cache/pool.h"
#include "watcher/delivery/store_feed.h"

namespace podreg {

using internal::Cat;

struct SharedInformer::State {
  std::shared_ptr<Client> client;
  // Scoped.
  Query query;
  std::shared_ptr<internal::Store> store;

  std::string_view NamespaceFor(std::string_view given) const {
    if (!query.resource.namespaced) return "";
    if (!given.empty()) return given;
    return query.namespace_name == kAllNamespaces ? client->default_namespace()
                                                  : query.namespace_name;
  }

  // A cache that has yet to be filled must not pass for an empty one.
  absl::Status CheckListed() const {
    const HealthReport health = store->health().report();
    if (health.state != HealthReport::State::kStarting) return absl::OkStatus();
    if (!health.last_error.ok()) return internal::AsServerFault(health.last_error);
    return absl::UnavailableError(
        Cat("the first list of ", internal::Describe(query), " has not arrived; call WaitForSync"));
  }
};

absl::StatusOr<SharedInformer> SharedInformer::Open(const std::shared_ptr<Client>& client,
                                                    const Query& query) {
  PODREG_ASSIGN_OR_RETURN(auto store, internal::AcquireInformer(client, query));
  return SharedInformer(std::make_shared<const State>(
      State{client, internal::Scoped(*client, query), std::move(store)}));
}

absl::Status SharedInformer::WaitForSync(const CallOptions& call) const {
  return state_->store->health().WaitForSync(call);
}

absl::StatusOr<ObjectPtr> SharedInformer::Get(std::string_view namespace_name,
                                              std::string_view name) const {
  PODREG_RETURN_IF_ERROR(state_->CheckListed());
  const std::string_view space = state_->NamespaceFor(namespace_name);
  if (ObjectPtr object = state_->store->Find({space, name})) return object;
  return absl::NotFoundError(Cat("there is no ",
                                 internal::Quote(Cat(space, space.empty() ? "" : "/", name)),
                                 " among the cached ", internal::Describe(state_->query)));
}

absl::StatusOr<std::vector<ObjectPtr>> SharedInformer::List() const {
  PODREG_RETURN_IF_ERROR(state_->CheckListed());
  return state_->store->List();
}

HealthReport SharedInformer::health() const { return state_->store->health().report(); }

absl::StatusOr<Subscription> SharedInformer::Subscribe(InformerHandlers handlers) const {
  internal::StoreFeedOptions feed{.sources = {state_->store},
                                  .on_burst_end = std::move(handlers.on_batch_end),
                                  .resync_period = handlers.resync_period,
                                  .clock = state_->client->options().clock};
  feed.on_change = [add = std::move(handlers.on_add), update = std::move(handlers.on_update),
                    remove = std::move(handlers.on_delete)](size_t /*source*/,
                                                            const internal::ObjectChange& change) {
    if (change.before && change.after) {
      if (update) update(change.before, change.after);
    } else if (const auto& handler = change.after ? add : remove) {
      handler(change.object());
    }
  };
  return internal::SubscribeToStores(std::move(feed));
}

absl::StatusOr<Subscription> Inform(const std::shared_ptr<Client>& client, const Query& query,
                                    InformerHandlers handlers) {
  PODREG_ASSIGN_OR_RETURN(const SharedInformer informer, SharedInformer::Open(client, query));
  return informer.Subscribe(std::move(handlers));
}

}  // namespace podreg

#include "podreg/watcher/informer.h"

#include "client/base/status.h"
#include "watcher/cache/pool.h"
#include "watcher/delivery/store_feed.h"

namespace podreg {

absl::StatusOr<Subscription> Inform(const std::shared_ptr<Client>& client, const Query& query,
                                    InformerHandlers handlers) {
  internal::StoreFeedOptions feed{.on_burst_end = std::move(handlers.on_batch_end),
                                  .resync_period = handlers.resync_period};
  PODREG_ASSIGN_OR_RETURN(feed.sources.emplace_back(), internal::AcquireInformer(client, query));
  feed.clock = client->options().clock;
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

}  // namespace podreg

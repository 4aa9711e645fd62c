#include "watcher/cache/pool.h"

#include <map>

#include "client/base/fork.h"
#include "client/base/mutex.h"
#include "client/base/status.h"
#include "client/scope.h"

namespace podreg::internal {

absl::StatusOr<std::shared_ptr<Informer>> AcquireInformer(const std::shared_ptr<Client>& client,
                                                          const Query& query,
                                                          const NamedTransform& transform) {
  struct Pool {
    Mutex mutex;
    // A live informer holds its client, so the address cannot have passed to another.
    std::map<std::tuple<const Client*, Query, std::string>, std::weak_ptr<Informer>> informers
        ABSL_GUARDED_BY(mutex);
  };
  static auto* const pool = new Pool;

  if (!client) return Invalid("the client is null");
  const Query scoped = Scoped(*client, query);
  Query key = scoped;
  key.resource.kind.clear();

  const MutexLock lock(pool->mutex);
  std::erase_if(pool->informers, [](const auto& entry) { return entry.second.expired(); });
  std::weak_ptr<Informer>& place = pool->informers[{client.get(), std::move(key), transform.name}];
  if (std::shared_ptr<Informer> running = place.lock()) return running;
  auto informer = MakeForkSafe<Informer>(client, scoped, transform.function);
  PODREG_RETURN_IF_ERROR(informer->Start());
  place = informer;
  return informer;
}

}  // namespace podreg::internal

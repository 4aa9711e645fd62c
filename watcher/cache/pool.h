// One informer for each distinct query of a client, for as long as someone holds it.
#pragma once

#include <map>
#include <memory>

#include "client/base/fork.h"
#include "client/base/status.h"
#include "client/base/worker.h"
#include "client/scope.h"
#include "watcher/cache/reflector.h"
#include "watcher/cache/store.h"

namespace podreg::internal {

// A store and the thread that fills it.
template <typename Item>
class Informer final : public StoreOf<Item> {
 public:
  Informer(std::shared_ptr<Client> client, Query query, typename StoreOf<Item>::Decoder decoder,
           Right right)
      : StoreOf<Item>(std::move(decoder)),
        client_(std::move(client)),
        reflector_(*client_, std::move(query), *this, right) {}

  absl::Status Start() {
    return worker_.Start([this](const std::stop_token& stop) { reflector_.Run(stop); });
  }

  void RequestRelist() { reflector_.RequestRelist(); }

 private:
  const std::shared_ptr<Client> client_;
  Reflector reflector_;
  Worker worker_;
};

// Thread-safe. It does not wait for the first sync. For one query and kind of item, all callers
// must give decoders that do the same, and one `right`.
template <typename Item = Object>
absl::StatusOr<std::shared_ptr<Informer<Item>>> AcquireInformer(
    const std::shared_ptr<Client>& client, const Query& query,
    typename StoreOf<Item>::Decoder decoder = Store::Whole, Right right = Right::kNeeded) {
  struct Pool {
    Mutex mutex;
    // A live informer holds its client, so the address cannot have passed to another.
    std::map<std::pair<const Client*, Query>, std::weak_ptr<Informer<Item>>> informers
        ABSL_GUARDED_BY(mutex);
  };
  static auto* const pool = new Pool;

  if (!client) return Invalid("the client is null");
  const Query scoped = Scoped(*client, query);
  Query key = scoped;
  key.resource.kind.clear();

  const MutexLock lock(pool->mutex);
  std::erase_if(pool->informers, [](const auto& entry) { return entry.second.expired(); });
  std::weak_ptr<Informer<Item>>& place = pool->informers[{client.get(), std::move(key)}];
  if (auto running = place.lock()) return running;
  auto informer = MakeForkSafe<Informer<Item>>(client, scoped, std::move(decoder), right);
  PODREG_RETURN_IF_ERROR(informer->Start());
  place = informer;
  return informer;
}

}  // namespace podreg::internal

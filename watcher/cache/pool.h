// One informer for each distinct query of a client, for as long as someone holds it.
#pragma once

#include <memory>

#include "absl/status/statusor.h"
#include "client/base/worker.h"
#include "watcher/cache/reflector.h"
#include "watcher/cache/store.h"

namespace podreg::internal {

// A store and the thread that fills it.
class Informer final : public Store {
 public:
  Informer(std::shared_ptr<Client> client, Query query, Transform transform)
      : Store(std::move(transform)),
        client_(std::move(client)),
        reflector_(*client_, std::move(query), *this) {}

  absl::Status Start() {
    return worker_.Start([this](const std::stop_token& stop) { reflector_.Run(stop); });
  }

  void RequestRelist() { reflector_.RequestRelist(); }

 private:
  const std::shared_ptr<Client> client_;
  Reflector reflector_;
  Worker worker_;
};

// Informers are shared only between transforms of one name, which must do the same.
struct NamedTransform {
  std::string name{};
  Transform function{};
};

// Thread-safe. It does not wait for the first sync.
absl::StatusOr<std::shared_ptr<Informer>> AcquireInformer(const std::shared_ptr<Client>& client,
                                                          const Query& query,
                                                          const NamedTransform& transform = {});

}  // namespace podreg::internal

// Services in memory, for tests.
#pragma once

#include <memory>
#include <string>

#include "client/base/mutex.h"
#include "registry/sources/service_access.h"

namespace podreg::internal {

// Plays the API server: it writes each change straight into one store. Thread-safe.
class MemoryServices final : public ServiceAccess {
 public:
  MemoryServices() { store_->Replace({}); }

  // Whatever the Service is like now. It creates one that is not there.
  void Put(const std::string& namespace_name, const std::string& name,
           const PairChanges& annotations);

  absl::StatusOr<Stores> AcquireStores(const HolderStore::Decoder& decoder) override {
    return Stores{{kAllNamespaces, Decoded<Holder>(store_, decoder)}};
  }
  bool is_free() const override { return true; }
  absl::StatusOr<std::vector<ObjectPtr>> List(const std::string& namespace_name,
                                              const CallOptions& call) override;
  absl::Status Annotate(const Object& listed, const PairChanges& annotations,
                        const CallOptions& call) override;
  absl::Status Create(const std::string& namespace_name, const std::string& name,
                      const PairChanges& annotations, const CallOptions& call) override;

 private:
  // `expected` is null if there must be none.
  absl::Status WriteIfUnchanged(const ObjectKey& key, const Object* expected,
                                const PairChanges& annotations);

  const std::shared_ptr<Store> store_ = std::make_shared<Store>();
  Mutex mutex_;
  uint32_t version_ ABSL_GUARDED_BY(mutex_) = 0;
};

}  // namespace podreg::internal

// The present resources of each name that some client wants, built once for all clients in a zone.
#pragma once

#include <grpcpp/support/slice.h>

#include <map>
#include <memory>
#include <set>
#include <string>
#include <vector>

#include "client/base/mutex.h"
#include "podreg/grpc/xds_server.h"
#include "registry/plugins/grpc/resources.h"

namespace podreg::internal {

// Its mutex guards its readers too.
class Catalog {
 public:
  class Reader {
   public:
    virtual ~Reader() = default;
    // There may be something new to send. The mutex is held.
    virtual void Flush() = 0;
  };

  struct Key {
    std::string name;
    // The client's.
    std::string zone;

    auto operator<=>(const Key&) const = default;
  };

  // A serialized DiscoveryResponse that holds one resource and nothing else. Protobuf merges
  // messages that follow each other, so a response is a row of these, which all streams share.
  using Part = std::shared_ptr<const grpc::Slice>;

  // Destroy these only after releasing the mutex: their callbacks take it.
  using Retired = std::vector<Subscription>;

  Catalog(std::shared_ptr<Registry> registry, XdsServerOptions options)
      : registry_(std::move(registry)), options_(std::move(options)) {}
  ~Catalog();

  absl::Status Start();

  Mutex& mutex() ABSL_LOCK_RETURNED(mutex_) { return mutex_; }

  // Whether anything at all may be sent.
  bool ready() const ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    return all_synced_ || !options_.follow_all;
  }

  // A reader that has joined is flushed when the catalog becomes ready.
  absl::Status Join(Reader& reader) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void Leave(Reader& reader) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) { readers_.erase(&reader); }
  size_t reader_count() const ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) { return readers_.size(); }

  absl::Status Subscribe(const Key& key, Reader& reader) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void Unsubscribe(const Key& key, Reader& reader, Retired& retired)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  // `type` indexes kResourceTypes. Null until the service has synced. The pointer changes only when
  // the content does.
  Part Present(const Key& key, size_t type) const ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

 private:
  struct Resource {
    TargetResolver resolver;
    std::set<Reader*> readers{};
    std::array<Part, kResourceTypes.size()> present{};

    // Returns whether anything changed.
    bool Set(const Resources& built);
  };

  struct Followed {
    std::set<Key> keys;
    bool synced = false;
    Subscription subscription;
  };

  // Both add the readers of what changed to `affected`.
  void Rebuild(const Key& key, std::set<Reader*>& affected) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void RebuildService(const std::string& service, std::set<Reader*>& affected)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void OnChange(const std::set<std::string>& services);
  void OnChangeToAll(const std::set<std::string>& services);

  const std::shared_ptr<Registry> registry_;
  const XdsServerOptions options_;
  Mutex mutex_;
  std::set<Reader*> readers_ ABSL_GUARDED_BY(mutex_);
  std::map<Key, Resource> resources_ ABSL_GUARDED_BY(mutex_);
  std::map<std::string, Followed> services_ ABSL_GUARDED_BY(mutex_);
  bool all_synced_ ABSL_GUARDED_BY(mutex_) = false;
  Subscription all_;
};

}  // namespace podreg::internal

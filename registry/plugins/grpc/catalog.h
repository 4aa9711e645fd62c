// The present resources of each name that some client wants, in each client's zone.
#pragma once

#include <deque>
#include <map>
#include <memory>
#include <set>
#include <string>

#include "client/base/job_queue.h"
#include "podreg/grpc/xds_server.h"
#include "registry/plugins/grpc/answers.h"

namespace podreg::internal {

// Thread-safe. One thread builds, with no lock held. The services take turns at it, each for one
// answer or a few clients, so that a heavy one delays no other.
class Catalog {
 public:
  // It must be owned by a shared_ptr for as long as it is subscribed.
  class Client : public std::enable_shared_from_this<Client> {
   public:
    virtual ~Client() = default;
    // There may be something new to send. It may come just after Unsubscribe.
    virtual void Flush() = 0;
  };

  struct Key {
    std::string name;
    // The client's.
    std::string zone;

    auto operator<=>(const Key&) const = default;
  };

  Catalog(std::shared_ptr<Registry> registry, XdsServerOptions options)
      : registry_(std::move(registry)), options_(std::move(options)) {}

  absl::Status Start();

  absl::Status Subscribe(const Key& key, Client& client);
  void Unsubscribe(const Key& key, Client& client);

  // The key must be subscribed to; `type` indexes kResourceTypes. Null until the service has
  // synced. The pointer changes only when the content does.
  Part Present(const Key& key, size_t type) const;

 private:
  struct Resource {
    // Shared by the zones of one name. Only the builder uses it.
    std::shared_ptr<Answers> answers;
    std::set<Client*> clients{};
    Parts present{};
  };

  struct Followed {
    std::set<Key> keys{};
    bool synced = false;
    // Whether it needs a round that has yet to start.
    bool outdated = false;
    bool has_round = false;
    Subscription subscription{};
  };

  // One pass over the keys that a service had when it started.
  struct Round {
    std::string service;
    std::deque<Key> keys{};
    std::shared_ptr<Answers> refreshed{};
    std::deque<std::weak_ptr<Client>> to_flush{};
  };

  void OnChange(const std::set<std::string>& services);
  void Outdate(const std::string& service) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void Queue(Round round);
  void TakeTurn(Round& round);
  void BuildNextKey(Round& round);

  const std::shared_ptr<Registry> registry_;
  const XdsServerOptions options_;
  // Taken after a client's own.
  mutable Mutex mutex_;
  std::map<Key, Resource> resources_ ABSL_GUARDED_BY(mutex_);
  std::map<std::string, Followed> services_ ABSL_GUARDED_BY(mutex_);
  bool all_synced_ ABSL_GUARDED_BY(mutex_) = false;
  JobQueue builder_;
  Subscription all_;
};

}  // namespace podreg::internal

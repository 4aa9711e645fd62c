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
#include "registry/plugins/grpc/caller.h"

namespace podreg::internal {

// Thread-safe. One thread builds, with no lock held. The services take turns at it, each for one
// answer or a few clients, so that a heavy one delays no other.
class Catalog {
 public:
  // It must be owned by a shared_ptr for as long as it is subscribed.
  class Client : public std::enable_shared_from_this<Client> {
   public:
    virtual ~Client() = default;
    // As RemoteHostOf gives it.
    virtual const std::string& host() const = 0;
    // There may be something new to send. It may come just after Unsubscribe.
    virtual void Flush() = 0;
  };

  struct Key {
    Dialled dialled;
    // The client's.
    Zone zone;

    auto operator<=>(const Key&) const = default;
  };

  Catalog(std::shared_ptr<Registry> registry, XdsServerOptions options)
      : registry_(std::move(registry)),
        options_(std::move(options)),
        scope_(registry_->Namespaces()) {}

  absl::Status Start();

  Key KeyFor(const std::string& name, const Caller& caller) const {
    return {AsDialledBy(caller, name, scope_, !options_.follow_all), caller.zone};
  }

  absl::StatusOr<Target> TargetFor(const Key& key) const { return TargetOf(key.dialled, scope_); }

  // ResourceExhausted past a limit of names.
  absl::Status Subscribe(const Key& key, Client& client);
  void Unsubscribe(const Key& key, Client& client);

  // The client must have subscribed to the key. Null until the service has synced. The pointer
  // changes only when the content does.
  std::shared_ptr<const Resources> Present(const Key& key, Client& client) const;
  // From now on, Present gives the client nothing that is older than the registry is now.
  void Renew(const Key& key, Client& client);

  bool counts_calls() const { return options_.calls != nullptr; }
  Registry& registry() const { return *registry_; }
  const XdsServerOptions& options() const { return options_; }

 private:
  // Its name, and its namespace.
  using ServiceId = std::pair<std::string, std::string>;

  struct Resource {
    // Shared by the zones of one name. Only the builder uses it.
    std::shared_ptr<Answers> answers;
    // Each with the number of the first round whose result it may have.
    std::map<Client*, uint64_t> clients{};
    std::shared_ptr<const Resources> present{};
    uint64_t round = 0;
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
    ServiceId service;
    uint64_t number = 0;
    std::deque<Key> keys{};
    std::shared_ptr<Answers> refreshed{};
    std::deque<std::weak_ptr<Client>> to_flush{};
  };

  static ServiceId IdOf(const Target& target) {
    return {target.service, target.filter.namespace_name};
  }

  // It follows their service too.
  absl::StatusOr<std::shared_ptr<Answers>> AnswersFor(const Dialled& dialled)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void OnChangeOfAny(const std::set<std::string>& names);
  void OnChange(const ServiceId& service);
  void Outdate(const ServiceId& service) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void Queue(Round round);
  void TakeTurn(Round& round);
  void BuildNextKey(Round& round);

  const std::shared_ptr<Registry> registry_;
  const XdsServerOptions options_;
  const NamespaceScope scope_;
  // Taken after a client's own.
  mutable Mutex mutex_;
  std::map<Key, Resource> resources_ ABSL_GUARDED_BY(mutex_);
  std::map<ServiceId, Followed> services_ ABSL_GUARDED_BY(mutex_);
  // How many subscriptions each host has.
  std::map<std::string, size_t> by_host_ ABSL_GUARDED_BY(mutex_);
  uint64_t rounds_ ABSL_GUARDED_BY(mutex_) = 0;
  bool all_synced_ ABSL_GUARDED_BY(mutex_) = false;
  JobQueue builder_;
  Subscription all_;
};

}  // namespace podreg::internal

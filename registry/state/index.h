// The only owner of states. Its sources change entries, and it publishes what comes of that.
#pragma once

#include <functional>
#include <map>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "absl/container/node_hash_map.h"
#include "client/base/mutex.h"
#include "podreg/registry/snapshot.h"
#include "registry/state/counters.h"
#include "registry/state/service_state.h"
#include "registry/state/sight.h"
#include "registry/state/warmup.h"
#include "watcher/cache/position.h"
#include "watcher/cache/source_health.h"

namespace podreg::internal {

// Services, by their KeyName.
using KeyNames = std::set<std::string, std::less<>>;
// Among those, it stands for all.
inline constexpr const char* kEveryKey = "*";

inline bool Covers(const KeyNames& keys, std::string_view key) {
  return keys.contains(kEveryKey) || keys.contains(key);
}

// That of `service`, or kEveryKey if it is empty.
std::string KeyFor(std::string_view service);

// An entry that a source gains, or one that it loses.
struct EntryChange {
  EntryPtr entry;
  bool added;
};

using EntryChanges = absl::InlinedVector<EntryChange, 2>;

// A service's newest state, and the one that the subscriber was given before it.
struct StateChange {
  // Null if there was none.
  StatePtr before{};
  // It has no claims if the service is gone.
  StatePtr after{};
  // False if only entries changed that the index's liveness does not admit.
  bool touches_live = true;
};

// Thread-safe. No reader waits while states are being made.
class Index {
 public:
  // Both run with the index locked. They must be quick, and must not call it.
  struct Subscriber {
    // The changes are to distinct services, and sorted by name and namespace.
    std::function<void(std::span<const StateChange>)> on_states;
    std::function<void()> on_health{};
    // The index keeps them.
    KeyNames keys{};
  };

  // A `quiet` one logs nothing, and its sources count nothing.
  Index(const Liveness& liveness, std::shared_ptr<Counters> counters, bool quiet = false)
      : liveness_(liveness), counters_(std::move(counters)), quiet_(quiet) {}
  Index(const Index&) = delete;
  Index& operator=(const Index&) = delete;
  ~Index();

  const Liveness& liveness() const { return liveness_; }
  const std::shared_ptr<Counters>& counters() const { return counters_; }
  bool quiet() const { return quiet_; }

  // The changes of one event or list, in order. It reorders them.
  void Apply(std::span<EntryChange> changes);
  // For an index's only source, if that makes states itself. The second leaves it no other state.
  void Put(StatePtr state);
  void Replace(const std::vector<StatePtr>& states);

  // Where its states get their policies. It runs under the index's lock for edits, and gives null
  // until it knows.
  using PolicyOf = std::function<PolicyPtr(std::string_view namespace_name, std::string_view name)>;
  void SetPolicySource(PolicyOf policy_of);
  // Makes a new state for those of `name`, or of all if it is empty, whose policy has changed or
  // whose warm-up has stepped. Returns whether one of them is still warming up.
  bool Restamp(std::string_view name);

  // As in NamespaceScope. Its snapshots have it.
  void SetHome(std::string home);
  // Null unless it is fed by a podregd that may hide some of its services. Its snapshots have it.
  void SetSight(std::shared_ptr<const Sight> sight);
  std::shared_ptr<const Sight> sight() const;

  size_t AddSource(HealthReport::State state = HealthReport::State::kStarting) {
    return health_.Add(state);
  }
  void SetHealth(size_t source, const HealthReport& health);
  const SourceHealth& health() const { return health_; }
  Positions& positions() { return positions_; }

  // Those of `name`, or all if it is empty, sorted by name and namespace.
  std::vector<StatePtr> States(std::string_view name) const;
  // It is current until the name has a new state, unless it has none now.
  Snapshot Get(const std::string& name);

  // From now on the subscriber is given the new states under `keys`. With `catch_up`, it is first
  // given the present ones that it gains, and empty ones for those that it loses. It must have no
  // keys when it is destroyed.
  void Subscribe(Subscriber& subscriber, KeyNames keys, bool catch_up);
  bool EveryServiceIsWatched() const;

  // For an index of one name: from now on `wider` serves that name, to lookups and to subscribers,
  // who get the difference. If there is one, and that is not allowed, it returns false.
  bool HandOver(const std::string& name, const std::shared_ptr<Index>& wider,
                bool even_if_different);

 private:
  // Several names can have one key.
  struct KeyEntry {
    // Sorted by name and namespace.
    absl::InlinedVector<StatePtr, 1> states;
    std::vector<Subscriber*> subscribers;
    std::map<std::string, Snapshot> snapshots;

    void Outdate();
  };

  StatePtr Find(std::string_view name, std::string_view namespace_name) const;
  std::vector<StatePtr> StatesLocked(std::string_view name) const
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  Snapshot MakeSnapshot(const std::string& name, std::vector<StatePtr> states) const
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  // It sets the `before` of each.
  void Publish(std::span<StateChange> changes) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void Keep(StateChange& change) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void EraseIfUnused(const std::string& key) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  std::vector<Subscriber*>& SubscribersOf(const std::string& key)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  const Liveness liveness_;
  const std::shared_ptr<Counters> counters_;
  const bool quiet_;

  // Held while states are made from the present ones. Taken before the others.
  Mutex edit_mutex_;
  PolicyOf policy_of_ ABSL_GUARDED_BY(edit_mutex_);
  bool hand_over_tried_ ABSL_GUARDED_BY(edit_mutex_) = false;
  bool handed_over_ ABSL_GUARDED_BY(edit_mutex_) = false;

  mutable Mutex mutex_;
  absl::node_hash_map<std::string, KeyEntry> keys_ ABSL_GUARDED_BY(mutex_);
  std::string home_ ABSL_GUARDED_BY(mutex_);
  std::shared_ptr<const Sight> sight_ ABSL_GUARDED_BY(mutex_);
  std::vector<Subscriber*> subscribers_of_all_ ABSL_GUARDED_BY(mutex_);
  // Its mutex is taken after this one.
  std::shared_ptr<Index> successor_ ABSL_GUARDED_BY(mutex_);

  SourceHealth health_;
  Positions positions_;
  WarmupTimer warmups_{[this](const std::string& name) { return Restamp(name); }};
};

}  // namespace podreg::internal

// From the states that a subscriber is given to the nodes that changed between them.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "registry/format/interner.h"
#include "registry/state/index.h"
#include "watcher/delivery/backlog.h"

namespace podreg::internal {

// Which nodes a consumer takes, under the keys that it follows.
struct Selection {
  // Empty for any.
  Target target{};
  // None for any.
  std::vector<std::string> namespaces{};
  // If there are any, only their claims count, and they compete only within each.
  std::vector<Dialect> dialects{};
  Reach reach = Reach::kLookup;
  // If set, a service has no nodes while it is not shown to this namespace.
  std::string confined_to{};
  // For Reach::kPlan. If set, Next calls it before it gives the nodes of a state that has another
  // policy than the last, or is a service's first.
  std::function<void(const ServiceState&)> on_policy{};
};

// The nodes of one entry that changed together, and in the same way.
using EntryUpdate = std::span<const NodeChange>;

Result ToResult(EntryUpdate update);

// The creates of one state's nodes, in order. Its text says which state, and in which dialects.
struct Replay {
  std::string text;
  StatePtr state;
  std::vector<NodeChange> creates;
};
using Replays = Interner<Replay>;

// It has no thread, and never waits. One thread at a time may call Next and Mark, and any Follow.
class ChangeFeed {
 public:
  // `wake` runs with the index locked, when there may be more for Next, or the health has changed.
  // Feeds with no filter that take turns at Next may share `replays`, which must outlive them.
  ChangeFeed(std::shared_ptr<Index> index, Selection selection, std::function<void()> wake,
             Replays* replays = nullptr);
  ChangeFeed(const ChangeFeed&) = delete;
  ChangeFeed& operator=(const ChangeFeed&) = delete;
  ~ChangeFeed() { Follow({}, false); }

  const Index& index() const { return *index_; }

  // With `catch_up`, the nodes under the keys that it gains are created, and those under the keys
  // that it loses are deleted.
  void Follow(KeyNames keys, bool catch_up) {
    index_->Subscribe(subscriber_, std::move(keys), catch_up);
  }

  // Empty if nothing is waiting. It lasts until the next call. Of one event or list, the changes
  // after which a node is not live come last.
  EntryUpdate Next();

  // Next gives nothing once, after all that is waiting now, even if more has come meanwhile.
  void Mark();

 private:
  // As Backlog needs it.
  struct Waiting : StateChange {
    const Liveness* liveness;

    std::string Key() const { return after->namespace_name + "/" + after->name; }
    bool IsEmpty() const;
    static void Order(std::vector<Waiting>& batch);
  };

  // The change as this consumer may see it. Unset if it sees neither side.
  std::optional<StateChange> Shown(const StateChange& change) const;
  void Receive(std::span<const StateChange> changes);
  // Returns false if nothing is waiting.
  bool Refill();
  void Compare(const StateChange& change);
  void ShareReplay(const StateChange& change);

  const std::shared_ptr<Index> index_;
  const Selection selection_;
  const Liveness liveness_;
  const std::function<void()> wake_;
  Replays* const replays_;
  Index::Subscriber subscriber_;

  Mutex mutex_;
  Backlog<Waiting> backlog_ ABSL_GUARDED_BY(mutex_);

  // States are compared one service at a time, so that a replay holds only pointers to the rest.
  std::vector<Waiting> taken_;
  size_t compared_ = 0;
  // These point into those states.
  std::vector<NodeChange> ready_;
  std::shared_ptr<const Replay> replay_;
  // What is left of one of those two.
  EntryUpdate rest_;
  std::vector<NodeChange> deletes_;
  bool marked_ = false;
};

}  // namespace podreg::internal

// Keeps indexes equal to what podregd says, over one stream after another. It does no I/O.
#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "registry/remote/protocol.h"
#include "registry/state/index.h"

namespace podreg::internal {

inline constexpr size_t kMaxMirroredNodes = 1'000'000;

// An index changes only once a whole replay of its names has been read, and then by the difference.
// A podregd calls itself stale until it has reached the position that a reader brings. One that is
// stale only fills an index that has had nothing, or that it filled itself. Not thread-safe.
class Mirror {
 public:
  struct Follower {
    // Empty for every service.
    const std::string name;
    Index& index;
    // Whether the reader has no namespace of its own, and takes whatever podregd has.
    const bool homeless = false;
    const size_t source = index.AddSource();
    HealthReport health = index.health().report();
    // The number of the replay that the index holds, and the podregd that sent it. 0 for none.
    uint64_t replay = 0;
    std::string instance{};
  };

  explicit Mirror(std::shared_ptr<Counters> counters, size_t max_nodes = kMaxMirroredNodes)
      : counters_(std::move(counters)), max_nodes_(max_nodes) {}

  // The follower must stay alive until it is removed.
  void Add(Follower& follower);
  void Remove(const Follower& follower);
  bool has_followers() const { return !followers_.empty(); }

  // A stream is begun, which gives the keys to ask it for, then fed, and ended. It must end after
  // an error. One that ends with OK was given up for the next, and leaves everyone's health as it
  // is.
  KeyNames Begin();
  absl::Status Feed(std::string_view bytes);
  void End(const absl::Status& cause);

  // What to ask for so that the stream has the followers' keys, if anything. It stays the same
  // until the stream has caught up on it.
  const KeyRequest* KeysToAskFor();
  // Tells the followers that wait for that request why it failed.
  void FailKeyRequest(const absl::Status& cause);

  // No index is further than this.
  const std::string& position() const { return position_; }

  // These speak of the present stream.
  bool replayed() const { return replayed_; }
  bool awaits_keys() const { return request_.has_value(); }
  bool source_is_stale() const { return replayed_ && !source_health_.synced(); }

 private:
  // A name and a namespace.
  using ServiceId = std::pair<std::string, std::string>;

  KeyNames Wanted() const;
  bool StreamHas(const Follower& follower) const;
  absl::Status Handle(const StreamEvent& event);
  absl::Status HandleChange(const StreamEvent& event);
  void HandleNodes(const StreamEvent& event);
  void HandlePolicy(const StreamEvent& event);
  void HandleCaller(const ReaderFacts& reader);
  // Tells the follower's index whose it is.
  void Introduce(const Follower& follower) const;
  void PublishIfKnown(const ServiceId& id);
  // Gives the service's next state to the followers that are on the present stream.
  void Publish(const ServiceId& id, StateEditor& editor);
  PolicyPtr PolicyOf(const ServiceId& id) const;
  void KeepKnownPolicies(const Follower& follower);
  // Brings the follower up to the present stream, if that can serve it.
  void Offer(Follower& follower);

  const std::shared_ptr<Counters> counters_;
  const size_t max_nodes_;
  std::multimap<std::string_view, Follower*> followers_;
  StreamDecoder decoder_;
  EntryFactory factory_;

  std::string position_;
  std::string instance_;
  std::string stream_;
  bool several_namespaces_ = false;
  // As in ReaderFacts.
  std::string own_namespace_;
  std::string own_zone_;
  std::shared_ptr<const Sight> sight_;
  PolicyPtr unsaid_policy_ = NoPolicy();
  // How far this process's clock is ahead of podregd's, in seconds.
  int64_t clock_lead_ = 0;
  HealthReport source_health_;
  // The keys of which the stream has sent everything, and those that it will have after `request_`.
  KeyNames keys_;
  KeyNames requested_keys_;
  std::optional<KeyRequest> request_;
  uint64_t requests_ = 0;

  // What the present replay and the events after it add up to.
  std::map<ServiceId, StateEditor> services_;
  // All but those that are `unsaid_policy_`.
  std::map<ServiceId, PolicyPtr> policies_;
  size_t nodes_ = 0;
  uint64_t replays_ = 0;
  bool replaying_ = false;
  bool replayed_ = false;
  bool ever_replayed_ = false;
};

}  // namespace podreg::internal

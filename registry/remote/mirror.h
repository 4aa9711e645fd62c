// Keeps indexes equal to what podregd says, over one stream after another. It does no I/O.
#pragma once

#include <map>
#include <memory>
#include <string>
#include <string_view>

#include "registry/read/view.h"
#include "registry/remote/node_table.h"

namespace podreg::internal {

inline constexpr size_t kMaxMirroredNodes = 1'000'000;
inline constexpr int kMaxDetours = 16;

// An index changes only once a whole replay has been read, and then by the difference. A stale
// podregd may know less than the one before it, so it only fills an index that has had nothing, or
// that it filled itself. Not thread-safe.
class Mirror {
 public:
  struct Follower {
    // Empty for every service.
    const std::string name;
    NodeIndex& index;
    HealthReport health{.state = HealthReport::State::kStarting,
                        .since = std::chrono::system_clock::now()};
    // What the index holds, and the podregd that said so. Null before the first sync.
    std::shared_ptr<const NodeTable> shown{};
    std::string instance{};
  };

  explicit Mirror(std::shared_ptr<Counters> counters, size_t max_nodes = kMaxMirroredNodes)
      : counters_(std::move(counters)), max_nodes_(max_nodes) {}

  // The follower must stay alive until it is removed.
  void Add(Follower& follower);
  void Remove(const Follower& follower);
  bool has_followers() const { return !followers_.empty(); }

  // What a stream should be asked for now.
  KeyNames Wanted() const;

  // A stream is begun, fed and ended. It must end after an error. One that ends with OK was given
  // up for the next, and leaves everyone's health as it is. If its podregd was synced, Feed gives
  // Cancelled for the next kMaxDetours streams from other replicas, which may lag without knowing.
  void Begin(KeyNames keys);
  absl::Status Feed(std::string_view bytes);
  void End(const absl::Status& cause);

  // These speak of the present stream.
  const KeyNames& keys() const { return keys_; }
  bool replayed() const { return replayed_; }
  bool source_is_stale() const { return replayed_ && !source_health_.synced(); }

 private:
  absl::Status Handle(const StreamEvent& event);
  absl::Status HandleNodes(const StreamEvent& event);
  // Brings the follower up to the present stream, if that can serve it.
  void Offer(Follower& follower);
  void Fail(const absl::Status& cause);
  void RetireTable();

  const std::shared_ptr<Counters> counters_;
  const size_t max_nodes_;
  std::multimap<std::string_view, Follower*> followers_;
  StreamDecoder decoder_;
  LiveEntryFactory factory_;

  KeyNames keys_;
  std::string instance_;
  // How many more streams to turn down because they are not from that instance.
  int detours_ = 0;
  HealthReport source_health_;
  // Null until a replay starts. No table changes once another has taken its place.
  std::shared_ptr<NodeTable> table_;
  bool replayed_ = false;
  // The last whole one, until the next is whole.
  std::shared_ptr<const NodeTable> older_;
};

}  // namespace podreg::internal

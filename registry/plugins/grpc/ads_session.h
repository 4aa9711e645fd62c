// The state-of-the-world protocol on one stream: what the client wants, and what it was sent.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "client/base/refusals.h"
#include "podreg_xds.pb.h"
#include "registry/plugins/grpc/catalog.h"
#include "registry/plugins/grpc/introductions.h"
#include "registry/plugins/grpc/stream_version.h"

namespace podreg::internal {

// It queues nothing: a response is worked out when the stream can take one. Not thread-safe.
//
// A client that comes from another replica *brings* names. Nothing older than what it has is sent
// for those: they are held back until the registry has reached the client's position.
class AdsSession {
 public:
  AdsSession(Catalog& catalog, Catalog::Client& client, Refusals& refused_names);

  // Follows what is known of the caller now, and what it may read. Nothing else may be called while
  // the result is not admitted.
  XdsCaller::Identity Review();

  // An error ends the stream.
  absl::Status OnRequest(const xds::DiscoveryRequest& request);
  // In these two, `stale` is whether the registry is. Call the first about twice a second: it
  // returns whether a response may have become due. The second gives the pieces of a serialized
  // DiscoveryResponse, or none if the client has everything.
  bool Tick(bool stale);
  std::vector<grpc::Slice> NextResponse(bool stale);

  // Whether the client has more than it can get here: a newer view, or a name that there is no room
  // for.
  bool is_ahead() const;
  bool has_responded() const { return responses_ > 0; }
  uint32_t moves() const { return moves_; }
  // Safe to log.
  std::string client_id() const { return client_id_.value_or(""); }

  void Close();

 private:
  enum Type : uint8_t { kListeners, kClusters, kAssignments };

  struct WantedTarget {
    Catalog::Key key{};
    // What the key means. It names no service if it cannot be served.
    Target meant{};
    // It is not subscribed while the caller may not read it, or its namespace is awaited.
    bool is_barred = false;
    // If not, it was refused, and its resources are the session's own.
    bool subscribed = false;
    // It was refused, and the client has it from a replica that may still have room.
    bool is_held = false;
    // The weights of its names, of any type.
    size_t names = 0;
    std::shared_ptr<const Resources> resources{};
    Introductions route{};
  };
  using Targets = std::map<std::string, WantedTarget>;

  struct WantedName {
    Targets::iterator target;
    // What it counts for, against the limit for one target.
    size_t weight = 1;
    // Whether the client may have had it from another stream.
    bool brought = false;
    Part sent{};
    // Of that, as in StreamVersion.
    uint32_t digest = 0;
    bool send_again = false;
  };

  struct OfType {
    std::map<std::string, WantedName> names;
    // Of the nonce and the names of the last request. The second is unset before the first.
    size_t nonce_hash = 0;
    std::optional<size_t> names_hash;
    // What the client brought, for as long as the registry has not reached its position.
    std::optional<StreamVersion> floor;
    bool may_be_due = false;
    // Those in the last response. Unset before the first.
    std::optional<uint32_t> told_moves;
  };

  // Returns whether the client has dropped a name.
  bool Want(Type type, const std::vector<std::string_view>& names, bool brought);
  // end() if the name is past a limit, and too many have been refused to say so once more.
  Targets::iterator TargetFor(const std::string& target, bool brought);
  // Gives the target the key that its name has for the present caller.
  void Aim(const std::string& name, WantedTarget& target);
  // Bars it, or lifts that. Returns whether it is free to be subscribed.
  bool CheckAccess(WantedTarget& target);
  void Refuse(WantedTarget& target, const absl::Status& cause);
  absl::Status Subscribe(WantedTarget& target);
  void Unsubscribe(WantedTarget& target);
  void LiftFloors();
  void SendAgain(Type type);
  Split SplitFor(const WantedTarget& target) const;
  Part Present(Type type, const std::string& name, const WantedTarget& target) const;
  static uint32_t DigestOf(Type type, const WantedName& wanted, const Part& part);
  std::string VersionFor(Type type, bool stale);
  // The resources of one type that are due, which then count as sent.
  std::vector<grpc::Slice> TakeDue(Type type);

  Catalog& catalog_;
  Catalog::Client& client_;
  Refusals& refused_names_;
  // Null if the server does not know its callers.
  const std::shared_ptr<XdsCaller> source_;
  XdsCaller::Identity found_;
  // These are from the first request.
  std::optional<std::string> client_id_;
  Caller stated_;
  // The two together.
  Caller caller_;

  Targets targets_;
  size_t subscriptions_ = 0;
  std::array<OfType, kResourceTypes.size()> types_;
  const Deadline opened_ = RealClock()->Now();
  Deadline send_all_again_at_ = kNoDeadline;
  // A client that has a route has yet to say which clusters are in it.
  bool awaits_clusters_ = false;
  const uint32_t salt_;
  // As in StreamVersion.
  uint32_t moves_ = 0;
  uint64_t responses_ = 0;
};

}  // namespace podreg::internal

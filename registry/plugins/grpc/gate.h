// Accepts connections in gRPC's place. Its own listener takes any number of them, stops for good
// when the process runs out of descriptors, and cannot close a chosen one.
#pragma once

#include <grpcpp/grpcpp.h>
#include <sys/types.h>

#include <list>
#include <map>
#include <memory>
#include <set>
#include <string>

#include "client/base/mutex.h"
#include "client/base/refusals.h"
#include "client/base/worker.h"
#include "podreg/grpc/xds_server.h"
#include "registry/plugins/grpc/listener.h"

namespace podreg::internal {

// A few of the connections past the limit get in for a second, to hear why they are refused. The
// others are closed at once. Clients back off from both, whereas a bare GOAWAY makes them reconnect
// without a pause.
class Gate {
 public:
  // It admits to the server that `builder` makes, which must run from Start until Stop.
  Gate(XdsServerOptions options, Listener listener, grpc::ServerBuilder& builder);

  absl::Status Start();
  // Once it returns, nothing listens, and nothing more is admitted.
  void Stop() const { worker_.Stop(); }

  // Stops, and disconnects all, evenly within `time`.
  void Drain(Duration time);

  // In both, `peer` is as PeerOf gives it. The first is an error if it got in only to be refused.
  absl::Status Refusal(const std::string& peer) const;
  // Returns whether it had a connection. The peer of a Unix socket has none.
  bool Disconnect(const std::string& peer);

  // Closes the connections that have been without a stream at three calls in a row.
  void Sweep(const std::set<std::string>& peers_with_streams);

  uint64_t refusals() const { return refusals_.count(); }

 private:
  struct Limits {
    size_t admitted;
    size_t refused;
    std::string reason;
  };

  // gRPC does not say when it closes a connection. One is open while its descriptor has this inode.
  struct Admitted {
    int descriptor;
    ino_t inode;
    int idle_sweeps = 0;
  };
  // By host, as RemoteHostOf gives it, and by peer.
  using ByPeer = std::multimap<std::string, Admitted>;
  using ByHost = std::map<std::string, ByPeer>;

  struct Refused {
    Refused(int copy, std::string from, std::string why, Deadline end)
        : socket(copy), peer(std::move(from)), reason(std::move(why)), until(end) {}

    // A second descriptor, as gRPC may close its own at any time.
    Descriptor socket;
    std::string peer;
    std::string reason;
    Deadline until;
  };

  Limits PresentLimits() const;
  void Run(const std::stop_token& stop);
  // Returns false if the process lacks the means to accept.
  bool AcceptWaiting(int listening);
  // Returns why not, or nothing.
  std::string Admit(int connection, const std::string& peer, const Limits& limits);
  // Returns whether gRPC may have the connection.
  bool AdmitToRefuse(int connection, const std::string& peer, const std::string& reason,
                     const Limits& limits);
  void ForgetClosed(ByPeer& connections) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void ForgetAllClosed() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  // Returns whether any is left.
  bool ShutOutRefused();

  const XdsServerOptions options_;
  // The listening sockets, `wake_`, the connection that is being accepted, and one being closed.
  const size_t own_descriptors_;
  Refusals refusals_;
  Refusals failed_accepts_;
  Descriptor wake_;
  mutable Mutex mutex_;
  // The oldest first.
  std::list<Refused> refused_ ABSL_GUARDED_BY(mutex_);
  // Some may have closed.
  ByHost admitted_ ABSL_GUARDED_BY(mutex_);
  size_t admitted_count_ ABSL_GUARDED_BY(mutex_) = 0;

  // These belong to the worker.
  Listener listener_;
  std::unique_ptr<grpc::experimental::ExternalConnectionAcceptor> acceptor_;
  // Whether it has looked for closed connections, and of which hosts, since it last woke.
  bool recounted_ = false;
  std::set<std::string> recounted_hosts_;

  Worker worker_;
};

}  // namespace podreg::internal

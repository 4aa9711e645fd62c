// Accepts connections in gRPC's place. Its own listener takes any number of them, and stops for
// good when the process runs out of descriptors.
#pragma once

#include <grpcpp/grpcpp.h>
#include <sys/types.h>

#include <atomic>
#include <list>
#include <map>
#include <memory>
#include <string>

#include "client/base/mutex.h"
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

  // An error if `peer`, as gRPC spells it, got in only to be refused.
  absl::Status Refusal(std::string_view peer) const;

  uint64_t refusals() const { return refusals_; }

 private:
  struct Limits {
    size_t admitted;
    size_t refused;
    std::string reason;
  };

  struct Refused {
    Refused(int copy, std::string suffix, Deadline end)
        : socket(copy), peer_suffix(std::move(suffix)), until(end) {}

    // A second descriptor, as gRPC may close its own at any time.
    Descriptor socket;
    // How gRPC's name for its peer ends.
    std::string peer_suffix;
    Deadline until;
  };

  Limits PresentLimits() const;
  void Run(const std::stop_token& stop);
  // Returns false if the process lacks the means to accept.
  bool AcceptWaiting(int listening);
  // Both return whether gRPC may have the connection.
  bool Admit(int connection, const Limits& limits, bool& recounted);
  bool AdmitToRefuse(int connection, std::string peer_suffix, const Limits& limits);
  // Returns whether any is left.
  bool ShutOutRefused();
  void WarnSeldom(const std::string& message);

  const XdsServerOptions options_;
  // The listening sockets, `wake_`, and the connection that is being accepted.
  const size_t own_descriptors_;
  std::atomic<uint64_t> refusals_ = 0;
  Descriptor wake_;
  mutable Mutex mutex_;
  // The oldest first.
  std::list<Refused> refused_ ABSL_GUARDED_BY(mutex_);

  // These belong to the worker.
  Listener listener_;
  std::unique_ptr<grpc::experimental::ExternalConnectionAcceptor> acceptor_;
  // gRPC does not say when it closes a connection. One is open while its descriptor has this inode.
  std::map<int, ino_t> admitted_;
  Deadline next_warning_;

  Worker worker_;
};

}  // namespace podreg::internal

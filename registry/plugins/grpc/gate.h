// Accepts connections in gRPC's place. Its own listener takes any number of them, and stops for
// good when the process runs out of descriptors.
#pragma once

#include <grpcpp/generic/async_generic_service.h>
#include <grpcpp/grpcpp.h>
#include <sys/types.h>

#include <atomic>
#include <map>
#include <memory>
#include <string>

#include "client/base/worker.h"
#include "podreg/grpc/xds_server.h"
#include "registry/plugins/grpc/listener.h"

namespace podreg::internal {

// Hands connections to one gRPC server, and counts those that it still holds.
class Entrance {
 public:
  explicit Entrance(grpc::ServerBuilder& builder);

  // Takes over the connection, unless `limit` of them are open.
  bool Enter(int listening, int connection, size_t limit);
  // The next Enter that meets its limit looks for connections that have closed.
  void AllowRecount() { counted_ = false; }

 private:
  std::unique_ptr<grpc::experimental::ExternalConnectionAcceptor> acceptor_;
  // gRPC does not say when it closes one. It is open while its descriptor has this inode.
  std::map<int, ino_t> inodes_;
  bool counted_ = false;
};

// A few of the connections past the limit go to a second server, which answers with the reason and
// soon closes them. The others are closed at once. Clients back off from both, whereas a bare
// GOAWAY makes them reconnect without a pause.
class Gate final : grpc::CallbackGenericService {
 public:
  // It admits to the server that `builder` makes, which must run from Start until Stop.
  Gate(XdsServerOptions options, Listener listener, grpc::ServerBuilder& builder)
      : options_(std::move(options)),
        own_descriptors_(listener.sockets.size() + 2),
        listener_(std::move(listener)),
        admitted_(builder) {}

  absl::Status Start();
  // Once it returns, nothing listens, and nothing more is admitted.
  void Stop() const { worker_.Stop(); }

  uint64_t refusals() const { return refusals_; }

 private:
  struct Limits {
    size_t admitted;
    size_t refused;
    std::string reason;
  };

  Limits PresentLimits() const;
  void Run(const std::stop_token& stop);
  // Returns false if the process lacks the means to accept.
  bool AcceptWaiting(int listening);
  // Returns whether gRPC has taken it over.
  bool Place(int listening, int connection, const Limits& limits);
  void StartRefusingServer();
  grpc::ServerGenericBidiReactor* CreateReactor(
      grpc::GenericCallbackServerContext* context) override;
  void WarnSeldom(const std::string& message);

  const XdsServerOptions options_;
  // The listening sockets, `wake_`, and the connection that is being accepted.
  const size_t own_descriptors_;
  std::atomic<uint64_t> refusals_ = 0;
  Descriptor wake_;

  // These belong to the worker.
  Listener listener_;
  Entrance admitted_;
  // Both are made at the first refusal.
  std::unique_ptr<grpc::Server> refusing_server_;
  std::unique_ptr<Entrance> refused_;
  Deadline next_warning_;

  Worker worker_;
};

}  // namespace podreg::internal

// Accepts connections in gRPC's place. Its own listener takes any number of them, and stops for
// good when the process runs out of descriptors.
#pragma once

#include <sys/types.h>

#include <atomic>
#include <deque>
#include <functional>
#include <map>
#include <string>

#include "client/base/worker.h"
#include "podreg/grpc/xds_server.h"
#include "registry/plugins/grpc/listener.h"

namespace podreg::internal {

class Gate {
 public:
  // Takes over a connection, and closes it in its own time.
  using Admit = std::function<void(int listening, int connection)>;

  Gate(XdsServerOptions options, Listener listener, Admit admit)
      : options_(std::move(options)), listener_(std::move(listener)), admit_(std::move(admit)) {}

  absl::Status Start();
  // Once it returns, nothing listens, and nothing more is admitted.
  void Stop() const { worker_.Stop(); }

  uint64_t refusals() const { return refusals_; }

 private:
  struct Limit {
    size_t connections;
    std::string cause;
  };

  void Run(const std::stop_token& stop);
  // Returns false if the process lacks the means to accept.
  bool AcceptWaiting(int listening);
  Limit PresentLimit() const;
  void ForgetClosed();
  void LetIn(int listening, int fd);
  void Refuse(int fd, const Limit& limit);
  void WarnSeldom(const std::string& message);

  const XdsServerOptions options_;
  std::atomic<uint64_t> refusals_ = 0;
  Descriptor wake_;

  // These belong to the worker.
  Listener listener_;
  const Admit admit_;
  // gRPC does not say when it closes one. It is open while its descriptor has this inode.
  std::map<int, ino_t> admitted_;
  // Closing at once would reset them, and their clients might never read the reason.
  std::deque<Descriptor> refused_;
  Deadline next_warning_;

  Worker worker_;
};

}  // namespace podreg::internal

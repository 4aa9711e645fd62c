// A server's streams of one kind, within its limits.
#pragma once

#include <map>
#include <memory>
#include <set>
#include <string>
#include <vector>

#include "client/base/mutex.h"
#include "client/base/strings.h"
#include "podreg/grpc/xds_server.h"

namespace podreg::internal {

// Thread-safe. It keeps each until gRPC is done with it. A stream's host() is as RemoteHostOf gives
// it.
template <typename Stream>
class OpenStreams {
 public:
  // ResourceExhausted names the limit that leaves no room.
  absl::Status Add(const std::shared_ptr<Stream>& stream, const XdsServerOptions& limits) {
    const std::string& host = stream->host();
    const MutexLock lock(mutex_);
    const auto used = by_host_.find(host);
    if (!host.empty() && used != by_host_.end() && used->second >= limits.max_streams_per_address) {
      return absl::ResourceExhaustedError(
          Cat(host, " is at the limit of ", used->second, " streams for one address"));
    }
    if (streams_.size() >= limits.max_streams) {
      return absl::ResourceExhaustedError(
          Cat("this server is at its limit of ", limits.max_streams, " streams"));
    }
    ++by_host_[host];
    streams_.insert(stream);
    return absl::OkStatus();
  }

  void Remove(const std::shared_ptr<Stream>& stream) {
    const MutexLock lock(mutex_);
    streams_.erase(stream);
    if (--by_host_[stream->host()] == 0) by_host_.erase(stream->host());
    ended_.NotifyAll();
  }

  std::vector<std::shared_ptr<Stream>> All() const {
    const MutexLock lock(mutex_);
    return {streams_.begin(), streams_.end()};
  }

  size_t size() const {
    const MutexLock lock(mutex_);
    return streams_.size();
  }

  void AwaitNone() {
    MutexLock lock(mutex_);
    while (!streams_.empty()) ended_.Wait(lock);
  }

 private:
  mutable Mutex mutex_;
  Condition ended_;
  std::set<std::shared_ptr<Stream>> streams_ ABSL_GUARDED_BY(mutex_);
  std::map<std::string, size_t> by_host_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace podreg::internal

// One client's stream: it reads requests, writes one response at a time, and says when the client
// had better go.
#pragma once

#include <grpcpp/generic/async_generic_service.h>

#include <atomic>
#include <map>
#include <memory>
#include <string>

#include "client/base/mutex.h"
#include "registry/plugins/grpc/ads_session.h"
#include "registry/plugins/grpc/open_streams.h"

namespace podreg::internal {

class AdsStream;

struct SharedByStreams {
  SharedByStreams(std::shared_ptr<Registry> registry, const XdsServerOptions& options)
      : catalog(std::move(registry), options) {}

  void TurnAway(const std::string& peer) {
    const MutexLock lock(mutex);
    turned_away.try_emplace(peer, RealClock()->Now());
  }

  std::atomic<uint64_t> responses = 0;
  std::atomic<uint64_t> rejections = 0;
  // Whether the registry was, at the last tick.
  std::atomic<bool> stale = false;
  Refusals refused_names;
  OpenStreams<AdsStream> streams;
  Mutex mutex;
  // The peers of refused streams, and since when. One that has no other stream then loses its
  // connection, so that it tries another replica.
  std::map<std::string, Deadline> turned_away ABSL_GUARDED_BY(mutex);
  // Last: its threads stop before anything else is destroyed.
  Catalog catalog;
};

// The two libraries number their codes alike.
inline grpc::Status ToGrpc(const absl::Status& status) {
  return {static_cast<grpc::StatusCode>(status.code()), std::string(status.message())};
}

// Thread-safe. Its maker adds it to the shared streams, and it removes itself.
class AdsStream final : public grpc::ServerGenericBidiReactor, public Catalog::Client {
 public:
  // `peer` is as PeerOf gives it.
  AdsStream(SharedByStreams& shared, grpc::GenericCallbackServerContext& context, std::string peer);

  // Call it once, with no lock held.
  void Start();

  const std::string& peer() const { return peer_; }
  const std::string& host() const override { return host_; }
  void Flush() override;

  // Does what waits for time to pass. Returns whether the client should try another replica.
  bool Tick();

  void OnReadDone(bool ok) override;
  void OnWriteDone(bool ok) override;
  void OnCancel() override;
  void OnDone() override;

 private:
  // Starts to read once the caller is admitted, and ends the stream once it is refused. Returns
  // whether it is to be served now.
  bool Admit() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void WriteNext() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void End(const absl::Status& status) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  SharedByStreams& shared_;
  grpc::GenericCallbackServerContext& context_;
  const std::string peer_;
  const std::string host_;
  grpc::ByteBuffer request_;
  Mutex mutex_;
  AdsSession session_ ABSL_GUARDED_BY(mutex_);
  // Both are set while a response is being written.
  grpc::ByteBuffer response_ ABSL_GUARDED_BY(mutex_);
  Deadline stalls_at_ ABSL_GUARDED_BY(mutex_) = kNoDeadline;
  Deadline leave_at_ ABSL_GUARDED_BY(mutex_) = kNoDeadline;
  bool reads_ ABSL_GUARDED_BY(mutex_) = false;
  bool refused_ ABSL_GUARDED_BY(mutex_) = false;
  bool ended_ ABSL_GUARDED_BY(mutex_) = false;
};

}  // namespace podreg::internal

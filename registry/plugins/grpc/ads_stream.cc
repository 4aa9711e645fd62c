#include "registry/plugins/grpc/ads_stream.h"

#include "client/base/deferred_log.h"
#include "client/base/host_port.h"
#include "client/base/moving.h"
#include "client/base/strings.h"

namespace podreg::internal {

AdsStream::AdsStream(SharedByStreams& shared, grpc::GenericCallbackServerContext& context,
                     std::string peer)
    : shared_(shared),
      context_(context),
      peer_(std::move(peer)),
      host_(RemoteHostOf(peer_)),
      session_(shared.catalog, *this, shared.refused_names) {}

void AdsStream::Start() {
  const DeferredLog log;
  const MutexLock lock(mutex_);
  Admit();
}

bool AdsStream::Admit() {
  if (ended_) return false;
  const XdsCaller::Identity caller = session_.Review();
  if (caller.admission.ok()) {
    if (!std::exchange(reads_, true)) StartRead(&request_);
  } else if (reads_ || !caller.is_awaited) {
    refused_ = true;
    End(caller.admission);
  }
  return caller.admission.ok();
}

void AdsStream::OnReadDone(bool ok) {
  xds::DiscoveryRequest request;
  grpc::Slice bytes;
  const bool parsed = ok && request_.DumpToSingleSlice(&bytes).ok() &&
                      request.ParseFromArray(bytes.begin(), static_cast<int>(bytes.size()));
  // It would pin the buffer that gRPC read it into.
  request_.Clear();
  const DeferredLog log;
  const MutexLock lock(mutex_);
  if (!ok || ended_) return End(absl::OkStatus());
  if (!parsed) return End(absl::InvalidArgumentError("the message is not a DiscoveryRequest"));
  if (request.has_error_detail()) ++shared_.rejections;
  if (const absl::Status status = session_.OnRequest(request); !status.ok()) return End(status);
  WriteNext();
  if (!ended_) StartRead(&request_);
}

void AdsStream::OnWriteDone(bool ok) {
  const DeferredLog log;
  const MutexLock lock(mutex_);
  stalls_at_ = kNoDeadline;
  response_.Clear();
  ok ? WriteNext() : End(absl::OkStatus());
}

void AdsStream::OnCancel() {
  const MutexLock lock(mutex_);
  End(absl::OkStatus());
}

void AdsStream::OnDone() {
  const auto self = std::static_pointer_cast<AdsStream>(shared_from_this());
  MutexLock lock(mutex_);
  session_.Close();
  const bool refused = refused_;
  lock.Unlock();
  if (refused) shared_.TurnAway(peer_);
  shared_.streams.Remove(self);
}

void AdsStream::Flush() {
  const DeferredLog log;
  const MutexLock lock(mutex_);
  WriteNext();
}

bool AdsStream::Tick() {
  const DeferredLog log;
  const MutexLock lock(mutex_);
  const Deadline now = RealClock()->Now();
  if (now >= stalls_at_) {
    Log(LogLevel::kWarning, Cat("dropping the xDS client \"", session_.client_id(), "\" at ",
                                context_.peer(), ": it has not taken a response in ",
                                shared_.catalog.options().stall_timeout.count(), " ms"));
    // A status would queue behind the response that the client does not take.
    context_.TryCancel();
    stalls_at_ = kNoDeadline;
  }
  if (!Admit()) return false;
  if (session_.Tick(shared_.stale)) WriteNext();
  // A client that has had nothing would fail its calls if it lost the stream.
  if (!session_.is_ahead() && !(shared_.stale && session_.has_responded())) {
    leave_at_ = kNoDeadline;
  } else if (leave_at_ == kNoDeadline) {
    leave_at_ = After(PatienceWithReplica(session_.moves()), now);
  }
  return now >= leave_at_;
}

void AdsStream::WriteNext() {
  if (response_.Valid() || !Admit()) return;
  const std::vector<grpc::Slice> pieces = session_.NextResponse(shared_.stale);
  if (pieces.empty()) return;
  response_ = grpc::ByteBuffer(pieces.data(), pieces.size());
  stalls_at_ = After(shared_.catalog.options().stall_timeout);
  ++shared_.responses;
  StartWrite(&response_);
}

void AdsStream::End(const absl::Status& status) {
  if (!std::exchange(ended_, true)) Finish(ToGrpc(status));
}

}  // namespace podreg::internal

#include "podreg/grpc/xds_server.h"

#include <grpcpp/generic/async_generic_service.h>
#include <grpcpp/grpcpp.h>

#include "absl/strings/str_cat.h"
#include "client/base/deferred_log.h"
#include "client/base/fork.h"
#include "client/base/json.h"
#include "client/base/mutex.h"
#include "client/base/status.h"
#include "client/base/worker.h"
#include "registry/plugins/grpc/ads_session.h"
#include "registry/plugins/grpc/gate.h"

namespace podreg {
namespace internal {
namespace {

constexpr const char* kAdsMethod =
    "/envoy.service.discovery.v3.AggregatedDiscoveryService/StreamAggregatedResources";

class AdsStream;

struct SharedByStreams {
  SharedByStreams(std::shared_ptr<Registry> registry, const XdsServerOptions& settings)
      : options(settings), catalog(std::move(registry), settings) {}

  const XdsServerOptions options;
  std::atomic<uint64_t> responses = 0;
  std::atomic<uint64_t> rejections = 0;
  Mutex mutex;
  Condition stream_ended;
  // Each until gRPC is done with it.
  std::set<std::shared_ptr<AdsStream>> streams ABSL_GUARDED_BY(mutex);
  // Last: its threads stop before anything else is destroyed.
  Catalog catalog;
};

// The two libraries number their codes alike.
grpc::Status ToGrpc(const absl::Status& status) {
  return {static_cast<grpc::StatusCode>(status.code()), std::string(status.message())};
}

class RefusedStream final : public grpc::ServerGenericBidiReactor {
 public:
  explicit RefusedStream(const absl::Status& cause) { Finish(ToGrpc(cause)); }
  void OnDone() override { delete this; }
};

class AdsStream final : public grpc::ServerGenericBidiReactor, public Catalog::Client {
 public:
  AdsStream(SharedByStreams& shared, grpc::GenericCallbackServerContext& context)
      : shared_(shared),
        context_(context),
        session_(shared.catalog, *this, shared.options.max_names_per_stream,
                 IsLocalPeer(context.peer())) {
    StartRead(&request_);
  }

  void OnReadDone(bool ok) override {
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
    StartRead(&request_);
  }

  void OnWriteDone(bool ok) override {
    const MutexLock lock(mutex_);
    stalls_at_ = kNoDeadline;
    response_.Clear();
    ok ? WriteNext() : End(absl::OkStatus());
  }

  void OnDone() override {
    const auto self = std::static_pointer_cast<AdsStream>(shared_from_this());
    MutexLock lock(mutex_);
    session_.Close();
    lock.Unlock();
    const MutexLock leaving(shared_.mutex);
    shared_.streams.erase(self);
    shared_.stream_ended.NotifyAll();
  }

  void Flush() override {
    const MutexLock lock(mutex_);
    WriteNext();
  }

  // Returns when it can next have stalled.
  Deadline DropIfStalled() {
    const DeferredLog log;
    const MutexLock lock(mutex_);
    if (RealClock()->Now() < stalls_at_) return stalls_at_;
    Log(LogLevel::kWarning,
        Cat("dropping the xDS client \"", session_.client_id(), "\" at ", context_.peer(),
            ": it has not taken a response in ", shared_.options.stall_timeout.count(), " ms"));
    // A status would queue behind the response that the client does not take.
    context_.TryCancel();
    return stalls_at_ = kNoDeadline;
  }

 private:
  void WriteNext() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    if (response_.Valid() || ended_) return;
    const std::vector<grpc::Slice> pieces = session_.NextResponse();
    if (pieces.empty()) return;
    response_ = grpc::ByteBuffer(pieces.data(), pieces.size());
    stalls_at_ = After(shared_.options.stall_timeout);
    ++shared_.responses;
    StartWrite(&response_);
  }

  void End(const absl::Status& status) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    if (!std::exchange(ended_, true)) Finish(ToGrpc(status));
  }

  SharedByStreams& shared_;
  grpc::GenericCallbackServerContext& context_;
  grpc::ByteBuffer request_;
  Mutex mutex_;
  AdsSession session_ ABSL_GUARDED_BY(mutex_);
  // Both are set while a response is being written.
  grpc::ByteBuffer response_ ABSL_GUARDED_BY(mutex_);
  Deadline stalls_at_ ABSL_GUARDED_BY(mutex_) = kNoDeadline;
  bool ended_ ABSL_GUARDED_BY(mutex_) = false;
};

// Returns the time until another stream can have stalled.
Duration DropStalledStreams(SharedByStreams& shared) {
  MutexLock lock(shared.mutex);
  const std::vector streams(shared.streams.begin(), shared.streams.end());
  lock.Unlock();
  Deadline next = After(shared.options.stall_timeout);
  for (const auto& stream : streams) next = std::min(next, stream->DropIfStalled());
  return std::chrono::floor<Duration>(next - RealClock()->Now()) + Duration(1);
}

}  // namespace
}  // namespace internal

class XdsServer::State final : public grpc::CallbackGenericService {
 public:
  State(std::shared_ptr<Registry> registry, const XdsServerOptions& options)
      : shared_(std::move(registry), options) {}
  ~State() override { Stop(); }

  absl::Status Start() {
    grpc::ServerBuilder builder;
    PODREG_RETURN_IF_ERROR(Listen(builder));
    builder.RegisterCallbackGenericService(this);
    builder.SetMaxReceiveMessageSize(shared_.options.max_request_bytes);
    // Otherwise a second server on the port would silently get half of the clients.
    builder.AddChannelArgument(GRPC_ARG_ALLOW_REUSEPORT, 0);
    // Connections that carry no stream, and clients that have vanished, give up their place.
    builder.AddChannelArgument(GRPC_ARG_SERVER_HANDSHAKE_TIMEOUT_MS, 10'000);
    builder.AddChannelArgument(GRPC_ARG_MAX_CONNECTION_IDLE_MS, 30'000);
    builder.AddChannelArgument(GRPC_ARG_KEEPALIVE_TIME_MS, 60'000);
    builder.AddChannelArgument(GRPC_ARG_HTTP2_MAX_PINGS_WITHOUT_DATA, 0);
    server_ = builder.BuildAndStart();
    if (!server_)
      return absl::UnavailableError("cannot listen for xDS on " + shared_.options.address);
    if (gate_) PODREG_RETURN_IF_ERROR(gate_->Start());
    PODREG_RETURN_IF_ERROR(watchdog_.Start([this](const std::stop_token& stop) {
      while (internal::Sleep(*RealClock(), internal::DropStalledStreams(shared_), stop)) {
      }
    }));
    return shared_.catalog.Start();
  }

  grpc::ServerGenericBidiReactor* CreateReactor(
      grpc::GenericCallbackServerContext* context) override {
    absl::Status refusal = gate_ ? gate_->Refusal(context->peer()) : absl::OkStatus();
    if (context->method() != internal::kAdsMethod) {
      refusal.Update(absl::UnimplementedError("only state-of-the-world ADS v3 is served"));
    }
    const internal::MutexLock lock(shared_.mutex);
    if (shared_.streams.size() >= shared_.options.max_streams) {
      refusal.Update(absl::ResourceExhaustedError(absl::StrCat(
          "this server is at its limit of ", shared_.options.max_streams, " streams")));
    }
    if (!refusal.ok()) return new internal::RefusedStream(refusal);
    return shared_.streams.insert(std::make_shared<internal::AdsStream>(shared_, *context))
        .first->get();
  }

  void Stop() {
    if (origin_.forked()) return;
    if (gate_) gate_->Stop();
    watchdog_.Stop();
    if (server_) server_->Shutdown(std::chrono::system_clock::now());
    internal::MutexLock lock(shared_.mutex);
    while (!shared_.streams.empty()) shared_.stream_ended.Wait(lock);
  }

  int port() const { return port_; }

  XdsStats stats() {
    const internal::MutexLock lock(shared_.mutex);
    return {.clients = shared_.streams.size(),
            .responses = shared_.responses,
            .rejections = shared_.rejections,
            .refused_connections = gate_ ? gate_->refusals() : 0};
  }

 private:
  absl::Status Listen(grpc::ServerBuilder& builder) {
    const std::string& address = shared_.options.address;
    if (!internal::CanListenOn(address)) {
      builder.AddListeningPort(address, grpc::InsecureServerCredentials(), &port_);
      return absl::OkStatus();
    }
    absl::StatusOr<internal::Listener> listener = internal::Listen(address);
    if (!listener.ok()) {
      return absl::UnavailableError(
          absl::StrCat("cannot listen for xDS on ", address, ": ", listener.status().message()));
    }
    port_ = listener->port;
    gate_.emplace(shared_.options, *std::move(listener), builder);
    return absl::OkStatus();
  }

  const internal::Origin origin_;
  internal::SharedByStreams shared_;
  int port_ = 0;
  std::unique_ptr<grpc::Server> server_;
  std::optional<internal::Gate> gate_;
  internal::Worker watchdog_;
};

absl::StatusOr<XdsServer> XdsServer::Start(std::shared_ptr<Registry> registry,
                                           const XdsServerOptions& options) {
  if (!registry) return absl::InvalidArgumentError("the registry is null");
  if (options.stall_timeout <= Duration::zero()) {
    return absl::InvalidArgumentError("stall_timeout must be positive");
  }
  auto state = internal::MakeForkSafe<State>(std::move(registry), options);
  if (absl::Status status = state->Start(); !status.ok()) return status;
  return XdsServer(std::move(state));
}

XdsServer::XdsServer(std::shared_ptr<State> state) : state_(std::move(state)) {}
XdsServer::XdsServer(XdsServer&& other) noexcept = default;
XdsServer& XdsServer::operator=(XdsServer&& other) noexcept = default;
XdsServer::~XdsServer() = default;

int XdsServer::port() const { return state_ ? state_->port() : 0; }
XdsStats XdsServer::stats() const { return state_ ? state_->stats() : XdsStats(); }

void XdsServer::Stop() const {
  if (state_) state_->Stop();
}

std::string XdsBootstrap(const std::string& address, const std::string& zone,
                         const std::string& namespace_name) {
  // The JavaScript client insists on the locality.
  return absl::StrCat(
      R"({"xds_servers":[{"server_uri":)", internal::JsonWriter().String(address).str(),
      R"(,"channel_creds":[{"type":"insecure"}],"server_features":["xds_v3"]}],)",
      R"("node":{"id":"podreg",)",
      namespace_name.empty()
          ? ""
          : absl::StrCat(R"("metadata":{"namespace":)",
                         internal::JsonWriter().String(namespace_name).str(), "},"),
      R"("locality":{)",
      zone.empty() ? "" : absl::StrCat(R"("zone":)", internal::JsonWriter().String(zone).str()),
      "}}}");
}

}  // namespace podreg

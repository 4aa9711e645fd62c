#include "podreg/grpc/xds_server.h"

#include <grpcpp/generic/async_generic_service.h>
#include <grpcpp/grpcpp.h>

#include "absl/strings/str_cat.h"
#include "client/base/deferred_log.h"
#include "client/base/fork.h"
#include "client/base/json.h"
#include "client/base/mutex.h"
#include "client/base/sleep.h"
#include "client/base/status.h"
#include "registry/plugins/grpc/ads_session.h"
#include "registry/plugins/grpc/gate.h"

namespace podreg {
namespace internal {
namespace {

constexpr const char* kAdsMethod =
    "/envoy.service.discovery.v3.AggregatedDiscoveryService/StreamAggregatedResources";

class AdsStream;

// What the streams of one server share.
struct Hub {
  Hub(std::shared_ptr<Registry> registry, const XdsServerOptions& settings)
      : options(settings), catalog(std::move(registry), settings) {}

  void CountStream(int change) {
    const MutexLock lock(mutex);
    live_streams += change;
    streams_changed.NotifyAll();
  }

  void WaitForStreamsToEnd() {
    MutexLock lock(mutex);
    while (live_streams > 0) streams_changed.Wait(lock);
  }

  const XdsServerOptions options;
  std::atomic<uint64_t> responses = 0;
  std::atomic<uint64_t> rejections = 0;
  Mutex mutex;
  Condition streams_changed;
  int live_streams ABSL_GUARDED_BY(mutex) = 0;
  // The streams with a write in flight, and when each will count as stalled.
  std::map<AdsStream*, Deadline> writers ABSL_GUARDED_BY(catalog.mutex());
  // Last: its subscriptions stop before anything else is destroyed.
  Catalog catalog;
};

// Deletes itself when gRPC is done with it.
class AdsStream final : public grpc::ServerGenericBidiReactor, Catalog::Reader {
 public:
  AdsStream(Hub& hub, grpc::GenericCallbackServerContext& context)
      : hub_(hub),
        context_(context),
        session_(hub.catalog, *this, hub.options.max_names_per_stream) {
    hub_.CountStream(1);
    const MutexLock lock(session_.mutex());
    const absl::Status admitted =
        context.method() == kAdsMethod
            ? session_.Open()
            : absl::UnimplementedError("only state-of-the-world ADS v3 is served");
    admitted.ok() ? StartRead(&request_) : End(admitted);
  }

  void OnReadDone(bool ok) override {
    xds::DiscoveryRequest request;
    grpc::Slice bytes;
    const bool parsed = ok && request_.DumpToSingleSlice(&bytes).ok() &&
                        request.ParseFromArray(bytes.begin(), static_cast<int>(bytes.size()));
    // It would pin the buffer that gRPC read it into.
    request_.Clear();
    Catalog::Retired retired;
    const DeferredLog log;
    const MutexLock lock(session_.mutex());
    if (!ok || ended_) return End(absl::OkStatus());
    if (!parsed) return End(absl::InvalidArgumentError("the message is not a DiscoveryRequest"));
    if (request.has_error_detail()) ++hub_.rejections;
    if (const absl::Status status = session_.OnRequest(request, retired); !status.ok()) {
      return End(status);
    }
    Flush();
    StartRead(&request_);
  }

  void OnWriteDone(bool ok) override {
    const MutexLock lock(session_.mutex());
    hub_.catalog.mutex().AssumeHeld();
    hub_.writers.erase(this);
    response_.Clear();
    ok ? Flush() : End(absl::OkStatus());
  }

  void OnDone() override {
    Hub& hub = hub_;
    {
      Catalog::Retired retired;
      const MutexLock lock(session_.mutex());
      session_.Close(retired);
    }
    delete this;
    hub.CountStream(-1);
  }

  // A status would queue behind the response that the client does not take.
  void DropAsStalled() {
    session_.mutex().AssumeHeld();
    Log(LogLevel::kWarning,
        Cat("dropping the xDS client \"", session_.client_id(), "\" at ", context_.peer(),
            ": it has not taken a response in ", hub_.options.stall_timeout.count(), " ms"));
    context_.TryCancel();
  }

 private:
  void Flush() override {
    session_.mutex().AssumeHeld();
    hub_.catalog.mutex().AssumeHeld();
    if (response_.Valid() || ended_) return;
    const std::vector<grpc::Slice> pieces = session_.NextResponse();
    if (pieces.empty()) return;
    response_ = grpc::ByteBuffer(pieces.data(), pieces.size());
    hub_.writers[this] = After(hub_.options.stall_timeout);
    ++hub_.responses;
    StartWrite(&response_);
  }

  void End(const absl::Status& status) ABSL_EXCLUSIVE_LOCKS_REQUIRED(session_.mutex()) {
    if (std::exchange(ended_, true)) return;
    // The two libraries number their codes alike.
    Finish({static_cast<grpc::StatusCode>(status.code()), std::string(status.message())});
  }

  Hub& hub_;
  grpc::GenericCallbackServerContext& context_;
  AdsSession session_;
  grpc::ByteBuffer request_;
  // Valid while it is being written.
  grpc::ByteBuffer response_ ABSL_GUARDED_BY(session_.mutex());
  bool ended_ ABSL_GUARDED_BY(session_.mutex()) = false;
};

// Returns the time until another stream can have stalled.
Duration DropStalledStreams(Hub& hub) {
  const DeferredLog log;
  const MutexLock lock(hub.catalog.mutex());
  const Deadline now = RealClock()->Now();
  Duration pause = hub.options.stall_timeout;
  for (auto& [stream, deadline] : hub.writers) {
    if (deadline > now) {
      pause = std::min(pause, std::chrono::ceil<Duration>(deadline - now));
      continue;
    }
    deadline = kNoDeadline;
    stream->DropAsStalled();
  }
  return pause;
}

}  // namespace
}  // namespace internal

class XdsServer::State final : public grpc::CallbackGenericService {
 public:
  State(std::shared_ptr<Registry> registry, const XdsServerOptions& options)
      : hub_(std::move(registry), options) {}
  ~State() override { Stop(); }

  absl::Status Start() {
    grpc::ServerBuilder builder;
    PODREG_RETURN_IF_ERROR(Listen(builder));
    builder.RegisterCallbackGenericService(this);
    builder.SetMaxReceiveMessageSize(hub_.options.max_request_bytes);
    // Otherwise a second server on the port would silently get half of the clients.
    builder.AddChannelArgument(GRPC_ARG_ALLOW_REUSEPORT, 0);
    // Connections that carry no stream, and clients that have vanished, give up their place.
    builder.AddChannelArgument(GRPC_ARG_SERVER_HANDSHAKE_TIMEOUT_MS, 10'000);
    builder.AddChannelArgument(GRPC_ARG_MAX_CONNECTION_IDLE_MS, 30'000);
    builder.AddChannelArgument(GRPC_ARG_KEEPALIVE_TIME_MS, 60'000);
    builder.AddChannelArgument(GRPC_ARG_HTTP2_MAX_PINGS_WITHOUT_DATA, 0);
    server_ = builder.BuildAndStart();
    if (!server_) return absl::UnavailableError("cannot listen for xDS on " + hub_.options.address);
    if (gate_) PODREG_RETURN_IF_ERROR(gate_->Start());
    PODREG_RETURN_IF_ERROR(watchdog_.Start([this](const std::stop_token& stop) {
      while (internal::Sleep(*RealClock(), internal::DropStalledStreams(hub_), stop)) {
      }
    }));
    return hub_.catalog.Start();
  }

  grpc::ServerGenericBidiReactor* CreateReactor(
      grpc::GenericCallbackServerContext* context) override {
    return new internal::AdsStream(hub_, *context);
  }

  void Stop() {
    if (origin_.forked()) return;
    if (gate_) gate_->Stop();
    watchdog_.Stop();
    if (server_) server_->Shutdown(std::chrono::system_clock::now());
    hub_.WaitForStreamsToEnd();
  }

  int port() const { return port_; }

  XdsStats stats() {
    const internal::MutexLock lock(hub_.catalog.mutex());
    return {.clients = hub_.catalog.reader_count(),
            .responses = hub_.responses,
            .rejections = hub_.rejections,
            .refused_connections = gate_ ? gate_->refusals() : 0};
  }

 private:
  absl::Status Listen(grpc::ServerBuilder& builder) {
    const std::string& address = hub_.options.address;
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
    gate_.emplace(hub_.options, *std::move(listener), builder);
    return absl::OkStatus();
  }

  const internal::Origin origin_;
  internal::Hub hub_;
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

std::string XdsBootstrap(const std::string& address, const std::string& zone) {
  // The JavaScript client insists on the locality.
  return absl::StrCat(
      R"({"xds_servers":[{"server_uri":)", internal::JsonWriter().String(address).str(),
      R"(,"channel_creds":[{"type":"insecure"}],"server_features":["xds_v3"]}],)",
      R"("node":{"id":"podreg","locality":{)",
      zone.empty() ? "" : absl::StrCat(R"("zone":)", internal::JsonWriter().String(zone).str()),
      "}}}");
}

}  // namespace podreg

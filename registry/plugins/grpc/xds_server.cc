#include "podreg/grpc/xds_server.h"

#include <grpcpp/generic/async_generic_service.h>
#include <grpcpp/grpcpp.h>

#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "registry/plugins/grpc/ads_session.h"

namespace podreg {
namespace internal {
namespace {

constexpr const char* kAdsMethod =
    "/envoy.service.discovery.v3.AggregatedDiscoveryService/StreamAggregatedResources";

// What the streams of one server share. The mutex guards the streams too.
struct Hub {
  Hub(std::shared_ptr<Registry> registry, const XdsServerOptions& settings)
      : options(settings), catalog(std::move(registry), settings, mutex) {}

  const XdsServerOptions options;
  std::mutex mutex;
  std::condition_variable stream_ended;
  size_t live_streams = 0;
  XdsStats stats;
  Catalog catalog;
};

// Deletes itself when gRPC is done with it.
class AdsStream final : public grpc::ServerGenericBidiReactor, Catalog::Reader {
 public:
  AdsStream(Hub& hub, const std::string& method)
      : hub_(hub), session_(hub.catalog, *this, hub.options.max_names_per_stream) {
    const std::lock_guard lock(hub_.mutex);
    ++hub_.live_streams;
    const absl::Status admitted =
        method == kAdsMethod ? hub_.catalog.Join(*this)
                             : absl::UnimplementedError("only state-of-the-world ADS v3 is served");
    admitted.ok() ? StartRead(&request_) : End(admitted);
  }

  void OnReadDone(bool ok) override {
    xds::DiscoveryRequest request;
    grpc::Slice bytes;
    const bool parsed = ok && request_.DumpToSingleSlice(&bytes).ok() &&
                        request.ParseFromArray(bytes.begin(), static_cast<int>(bytes.size()));
    Catalog::Retired retired;
    const std::lock_guard lock(hub_.mutex);
    if (!ok || ended_) return End(absl::OkStatus());
    if (!parsed) return End(absl::InvalidArgumentError("the message is not a DiscoveryRequest"));
    if (request.has_error_detail()) ++hub_.stats.rejections;
    if (const absl::Status status = session_.OnRequest(request, retired); !status.ok()) {
      return End(status);
    }
    Flush();
    StartRead(&request_);
  }

  void OnWriteDone(bool ok) override {
    const std::lock_guard lock(hub_.mutex);
    writing_ = false;
    ok ? Flush() : End(absl::OkStatus());
  }

  void OnDone() override {
    Hub& hub = hub_;
    {
      Catalog::Retired retired;
      const std::lock_guard lock(hub.mutex);
      session_.Close(retired);
      hub.catalog.Leave(*this);
    }
    delete this;
    const std::lock_guard lock(hub.mutex);
    --hub.live_streams;
    hub.stream_ended.notify_all();
  }

 private:
  void Flush() override {
    if (writing_ || ended_) return;
    const std::optional<xds::DiscoveryResponse> response = session_.NextResponse();
    if (!response) return;
    const grpc::Slice bytes(response->SerializeAsString());
    response_ = grpc::ByteBuffer(&bytes, 1);
    writing_ = true;
    ++hub_.stats.responses;
    StartWrite(&response_);
  }

  void End(const absl::Status& status) {
    if (std::exchange(ended_, true)) return;
    // The two libraries number their codes alike.
    Finish({static_cast<grpc::StatusCode>(status.code()), std::string(status.message())});
  }

  Hub& hub_;
  AdsSession session_;
  grpc::ByteBuffer request_;
  grpc::ByteBuffer response_;
  bool writing_ = false;
  bool ended_ = false;
};

}  // namespace
}  // namespace internal

class XdsServer::State final : public grpc::CallbackGenericService {
 public:
  State(std::shared_ptr<Registry> registry, const XdsServerOptions& options)
      : hub_(std::move(registry), options) {}
  ~State() override { Stop(); }

  absl::Status Start() {
    grpc::ServerBuilder builder;
    builder.AddListeningPort(hub_.options.address, grpc::InsecureServerCredentials(), &port_);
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
    if (server_) return hub_.catalog.Start();
    return absl::UnavailableError("cannot listen for xDS on " + hub_.options.address);
  }

  grpc::ServerGenericBidiReactor* CreateReactor(
      grpc::GenericCallbackServerContext* context) override {
    return new internal::AdsStream(hub_, context->method());
  }

  void Stop() {
    if (server_) server_->Shutdown(std::chrono::system_clock::now());
    std::unique_lock lock(hub_.mutex);
    hub_.stream_ended.wait(lock, [&] { return hub_.live_streams == 0; });
  }

  int port() const { return port_; }

  XdsStats stats() {
    const std::lock_guard lock(hub_.mutex);
    XdsStats stats = hub_.stats;
    stats.clients = hub_.catalog.reader_count();
    return stats;
  }

 private:
  internal::Hub hub_;
  int port_ = 0;
  std::unique_ptr<grpc::Server> server_;
};

absl::StatusOr<XdsServer> XdsServer::Start(std::shared_ptr<Registry> registry,
                                           const XdsServerOptions& options) {
  if (!registry) return absl::InvalidArgumentError("the registry is null");
  auto state = std::make_unique<State>(std::move(registry), options);
  if (absl::Status status = state->Start(); !status.ok()) return status;
  return XdsServer(std::move(state));
}

XdsServer::XdsServer(std::unique_ptr<State> state) : state_(std::move(state)) {}
XdsServer::XdsServer(XdsServer&& other) noexcept = default;
XdsServer& XdsServer::operator=(XdsServer&& other) noexcept = default;
XdsServer::~XdsServer() = default;

int XdsServer::port() const { return state_ ? state_->port() : 0; }
XdsStats XdsServer::stats() const { return state_ ? state_->stats() : XdsStats(); }

void XdsServer::Stop() const {
  if (state_) state_->Stop();
}

std::string XdsBootstrap(const std::string& address) {
  // The JavaScript client insists on the locality.
  return absl::StrCat(R"({"xds_servers":[{"server_uri":")", absl::CEscape(address),
                      R"(","channel_creds":[{"type":"insecure"}],"server_features":["xds_v3"]}],)",
                      R"("node":{"id":"podreg","locality":{}}})");
}

}  // namespace podreg

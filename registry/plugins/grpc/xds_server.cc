#include "podreg/grpc/xds_server.h"

#include <grpcpp/grpcpp.h>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "client/base/fork.h"
#include "client/base/host_port.h"
#include "client/base/json.h"
#include "client/base/status.h"
#include "client/base/worker.h"
#include "registry/plugins/grpc/ads_stream.h"
#include "registry/plugins/grpc/gate.h"
#include "registry/plugins/grpc/reports/report_stream.h"

namespace podreg {
namespace {

constexpr const char* kAdsMethod =
    "/envoy.service.discovery.v3.AggregatedDiscoveryService/StreamAggregatedResources";
constexpr const char* kReportsMethod =
    "/envoy.service.load_stats.v3.LoadReportingService/StreamLoadStats";
constexpr Duration kTick(500);
constexpr uint64_t kTicksPerSweep = 20;
// So that the next replica is not swamped.
constexpr int kHandOversPerTick = 250;

class RefusedStream final : public grpc::ServerGenericBidiReactor {
 public:
  explicit RefusedStream(const absl::Status& cause) { Finish(internal::ToGrpc(cause)); }
  void OnDone() override { delete this; }
};

// Nearly all of a large server's memory is what gRPC keeps for each connection and each stream.
// Together these save a tenth of it.
void Economize(grpc::ServerBuilder& builder) {
  for (const char* unused :
       {GRPC_ARG_ENABLE_CHANNELZ, GRPC_ARG_ENABLE_DEADLINE_CHECKS, GRPC_ARG_HTTP2_BDP_PROBE,
        GRPC_ARG_ENABLE_PER_MESSAGE_COMPRESSION, GRPC_ARG_ENABLE_PER_MESSAGE_DECOMPRESSION,
        GRPC_ARG_TCP_TX_ZEROCOPY_MAX_SIMULT_SENDS}) {
    builder.AddChannelArgument(unused, 0);
  }
  builder.AddChannelArgument(GRPC_ARG_TCP_READ_CHUNK_SIZE, 256);
}

}  // namespace

class XdsServer::State final : public grpc::CallbackGenericService {
 public:
  State(std::shared_ptr<Registry> registry, const XdsServerOptions& options)
      : shared_(std::move(registry), options) {}
  ~State() override { Stop(); }

  absl::Status Start() {
    grpc::ServerBuilder builder;
    PODREG_RETURN_IF_ERROR(Listen(builder));
    builder.RegisterCallbackGenericService(this);
    builder.SetMaxReceiveMessageSize(options().max_request_bytes);
    // Otherwise a second server on the port would silently get half of the clients.
    builder.AddChannelArgument(GRPC_ARG_ALLOW_REUSEPORT, 0);
    // Connections that carry no stream, and clients that have vanished, give up their place.
    builder.AddChannelArgument(GRPC_ARG_SERVER_HANDSHAKE_TIMEOUT_MS, 10'000);
    // The gate does that without a kilobyte for each stream.
    if (!gate_) builder.AddChannelArgument(GRPC_ARG_MAX_CONNECTION_IDLE_MS, 30'000);
    builder.AddChannelArgument(GRPC_ARG_KEEPALIVE_TIME_MS, 60'000);
    builder.AddChannelArgument(GRPC_ARG_HTTP2_MAX_PINGS_WITHOUT_DATA, 0);
    Economize(builder);
    server_ = builder.BuildAndStart();
    if (!server_) return absl::UnavailableError("cannot listen for xDS on " + options().address);
    if (gate_) PODREG_RETURN_IF_ERROR(gate_->Start());
    PODREG_RETURN_IF_ERROR(ticker_.Start([this](const std::stop_token& stop) {
      while (internal::Sleep(*RealClock(), kTick, stop)) Tick();
    }));
    return shared_.catalog.Start();
  }

  grpc::ServerGenericBidiReactor* CreateReactor(
      grpc::GenericCallbackServerContext* context) override {
    const bool is_for_reports = context->method() == kReportsMethod && options().calls;
    if (context->method() != kAdsMethod && !is_for_reports) {
      return new RefusedStream(
          absl::UnimplementedError("only state-of-the-world ADS v3 is served"));
    }
    const std::string peer = internal::PlainPeer(context->peer());
    if (const absl::Status shut = gate_ ? gate_->Refusal(peer) : absl::OkStatus(); !shut.ok())
      return new RefusedStream(shut);
    // It would pass for a client on loopback.
    if (options().caller_at && !internal::SplitAddress(peer) &&
        !absl::StrContains(context->peer(), "unix"))
      return new RefusedStream(absl::UnavailableError("the client's address is not known"));
    return is_for_reports ? OpenReports(peer) : OpenAds(*context, peer);
  }

  void StopCounting() { has_stopped_counting_ = true; }

  void Drain(Duration time) {
    if (gate_ && !origin_.forked()) gate_->Drain(time);
  }

  void Stop() {
    if (origin_.forked()) return;
    if (gate_) gate_->Stop();
    ticker_.Stop();
    if (server_) server_->Shutdown(std::chrono::system_clock::now());
    shared_.streams.AwaitNone();
    reports_.streams.AwaitNone();
  }

  int port() const { return port_; }

  XdsStats stats() {
    return {.clients = shared_.streams.size(),
            .responses = shared_.responses,
            .rejections = shared_.rejections,
            .refused_connections = gate_ ? gate_->refusals() : 0,
            .refused_streams = refused_streams_.count(),
            .refused_names = shared_.refused_names.count(),
            .hand_overs = hand_overs_,
            .refused_reports = reports_.refusals.count()};
  }

 private:
  const XdsServerOptions& options() const { return shared_.catalog.options(); }

  absl::Status Listen(grpc::ServerBuilder& builder) {
    const std::string& address = options().address;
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
    gate_.emplace(options(), *std::move(listener), builder);
    return absl::OkStatus();
  }

  grpc::ServerGenericBidiReactor* OpenAds(grpc::GenericCallbackServerContext& context,
                                          const std::string& peer) {
    const auto stream = std::make_shared<internal::AdsStream>(shared_, context, peer);
    if (const absl::Status limit = shared_.streams.Add(stream, options()); !limit.ok()) {
      shared_.TurnAway(peer);
      refused_streams_.Add(absl::StrCat("refusing an xDS stream: ", limit.message()));
      return new RefusedStream(limit);
    }
    stream->Start();
    return stream.get();
  }

  grpc::ServerGenericBidiReactor* OpenReports(const std::string& peer) {
    const auto stream = std::make_shared<internal::ReportStream>(reports_, peer);
    if (const absl::Status limit = reports_.streams.Add(stream, options()); !limit.ok()) {
      reports_.refusals.Add(absl::StrCat("refusing load reports: ", limit.message()));
      return new RefusedStream(limit);
    }
    stream->Tick();
    return stream.get();
  }

  void Tick() {
    // Otherwise one name's trouble would move the clients of all.
    const HealthReport::State view =
        (options().follow_all ? shared_.catalog.registry().Health() : HealthReport()).state;
    shared_.stale = view == HealthReport::State::kStale;
    reports_.is_counting = view != HealthReport::State::kStarting && !has_stopped_counting_;
    for (const auto& stream : reports_.streams.All()) stream->Tick();
    internal::MutexLock lock(shared_.mutex);
    std::set<std::string> unserved;
    for (const auto& [peer, time] : shared_.turned_away) {
      // By then it has heard why.
      if (After(kTick, time) <= RealClock()->Now()) unserved.insert(peer);
    }
    for (const std::string& peer : unserved) shared_.turned_away.erase(peer);
    lock.Unlock();
    int allowed = kHandOversPerTick;
    for (const auto& stream : shared_.streams.All()) {
      unserved.erase(stream->peer());
      // Ending the stream would not do: the client would open the next on the same connection.
      if (!stream->Tick() || allowed == 0 || !gate_ || !gate_->Disconnect(stream->peer())) continue;
      --allowed;
      ++hand_overs_;
    }
    if (!gate_) return;
    for (const std::string& peer : unserved) gate_->Disconnect(peer);
    if (++ticks_ % kTicksPerSweep == 0) gate_->Sweep(PeersWithStreams());
  }

  std::set<std::string> PeersWithStreams() const {
    std::set<std::string> peers;
    for (const auto& stream : shared_.streams.All()) peers.insert(stream->peer());
    for (const auto& stream : reports_.streams.All()) peers.insert(stream->peer());
    return peers;
  }

  const internal::Origin origin_;
  internal::SharedByStreams shared_;
  internal::SharedByReports reports_{shared_.catalog};
  std::atomic<bool> has_stopped_counting_ = false;
  internal::Refusals refused_streams_;
  std::atomic<uint64_t> hand_overs_ = 0;
  uint64_t ticks_ = 0;
  int port_ = 0;
  std::unique_ptr<grpc::Server> server_;
  std::optional<internal::Gate> gate_;
  internal::Worker ticker_;
};

absl::StatusOr<XdsServer> XdsServer::Start(std::shared_ptr<Registry> registry,
                                           const XdsServerOptions& options) {
  if (!registry) return absl::InvalidArgumentError("the registry is null");
  if (options.stall_timeout <= Duration::zero()) {
    return absl::InvalidArgumentError("stall_timeout must be positive");
  }
  XdsServerOptions whole = options;
  if (!whole.calls) whole.calls = registry->Calls();
  auto state = internal::MakeForkSafe<State>(std::move(registry), whole);
  if (absl::Status status = state->Start(); !status.ok()) return status;
  return XdsServer(std::move(state));
}

XdsServer::XdsServer(std::shared_ptr<State> state) : state_(std::move(state)) {}
XdsServer::XdsServer(XdsServer&& other) noexcept = default;
XdsServer& XdsServer::operator=(XdsServer&& other) noexcept = default;
XdsServer::~XdsServer() = default;

int XdsServer::port() const { return state_ ? state_->port() : 0; }
XdsStats XdsServer::stats() const { return state_ ? state_->stats() : XdsStats(); }

void XdsServer::StopCounting() const {
  if (state_) state_->StopCounting();
}

void XdsServer::Drain(Duration time) const {
  if (state_) state_->Drain(time);
}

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

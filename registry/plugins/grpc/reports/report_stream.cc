#include "registry/plugins/grpc/reports/report_stream.h"

#include "client/base/deferred_log.h"
#include "client/base/host_port.h"
#include "client/base/reporting.h"
#include "podreg_xds.pb.h"
#include "registry/plugins/grpc/ads_stream.h"

namespace podreg::internal {
namespace {

// A client that sends more is held up by flow control, and loses nothing.
constexpr int kReadsPerTick = 2;
constexpr size_t kLoadReportsPerSecond = 1000;
constexpr Duration kPause = std::chrono::hours(1);

}  // namespace

ReportStream::ReportStream(SharedByReports& shared, std::string peer)
    : shared_(shared),
      peer_(std::move(peer)),
      host_(RemoteHostOf(peer_)),
      source_(shared.catalog.options().caller_at ? shared.catalog.options().caller_at(host_)
                                                 : nullptr) {}

void ReportStream::Tick() {
  const DeferredLog log;
  const MutexLock lock(mutex_);
  reads_left_ = kReadsPerTick;
  Advance();
}

void ReportStream::Advance() {
  if (phase_ == Phase::kEnded) return;
  const XdsCaller::Identity caller = source_ ? source_->Identify() : XdsCaller::Identity();
  found_namespace_ = caller.namespace_name;
  if (!caller.admission.ok() && !caller.is_awaited) return End(caller.admission);
  const bool is_counting = shared_.is_counting;
  if (phase_ == Phase::kNew && (!is_counting || !caller.admission.ok())) return;
  if (phase_ == Phase::kGreeted && is_counting) {
    phase_ = Phase::kReporting;
    AskForReports(ReportInterval(shared_.streams.size(), kLoadReportsPerSecond));
  } else if (phase_ == Phase::kReporting && !is_counting && !response_.Valid()) {
    // Ending the stream would lose a report that is on its way.
    phase_ = Phase::kPaused;
    AskForReports(kPause);
  }
  if (is_reading_ || reads_left_ == 0) return;
  --reads_left_;
  is_reading_ = true;
  StartRead(&request_);
}

void ReportStream::OnReadDone(bool ok) {
  grpc::Slice bytes;
  const bool has_bytes = ok && request_.DumpToSingleSlice(&bytes).ok();
  request_.Clear();
  const DeferredLog log;
  const MutexLock lock(mutex_);
  is_reading_ = false;
  if (!has_bytes || phase_ == Phase::kEnded) return End(absl::OkStatus());
  if (const absl::Status counted =
          Count({reinterpret_cast<const char*>(bytes.begin()), bytes.size()});
      !counted.ok()) {
    shared_.refusals.Add(Cat("refusing a load report from ", host_.empty() ? "loopback" : host_,
                             ": ", counted.message()));
    return End(counted);
  }
  // grpc-go heeds only the first response.
  if (phase_ == Phase::kPaused) return End(absl::OkStatus());
  if (phase_ == Phase::kNew) phase_ = Phase::kGreeted;
  Advance();
}

absl::Status ReportStream::Count(std::string_view bytes) {
  PODREG_ASSIGN_OR_RETURN(const LoadReport report, DecodeLoadReport(bytes));
  if (xds::Node node;
      phase_ == Phase::kNew &&
      node.ParseFromArray(report.node.data(), static_cast<int>(report.node.size()))) {
    stated_namespace_ = NamespaceStatedBy(node).substr(0, kMaxNameBytes);
  }
  Caller caller;
  caller.namespace_name = stated_namespace_.empty() ? found_namespace_ : stated_namespace_;
  caller.host = host_;
  const Catalog& catalog = shared_.catalog;
  for (const LoadReport::Locality& one : report.localities) {
    if (one.cluster.size() > kMaxResourceNameBytes) continue;
    const absl::StatusOr<Target> target = catalog.TargetFor(
        catalog.KeyFor(ResourceName::Parse(std::string(one.cluster)).target, caller));
    if (!target.ok()) continue;
    const auto& [service, filter] = *target;
    if (source_ && !source_->MayRead(filter.namespace_name, service).ok()) continue;
    const std::shared_ptr<CallCounter> counter = catalog.options().calls->CounterFor(
        {filter.namespace_name, service, std::string(one.version), !filter.version.empty(),
         ChoosesNodes(filter.metadata)});
    if (counter) counter->Add(one.ok, one.failed);
  }
  return absl::OkStatus();
}

void ReportStream::AskForReports(Duration interval) {
  xds::LoadStatsResponse response;
  response.set_send_all_clusters(true);
  response.mutable_load_reporting_interval()->set_seconds(
      std::chrono::ceil<std::chrono::seconds>(interval).count());
  const grpc::Slice bytes(response.SerializeAsString());
  response_ = grpc::ByteBuffer(&bytes, 1);
  StartWrite(&response_);
}

void ReportStream::OnWriteDone(bool ok) {
  const MutexLock lock(mutex_);
  response_.Clear();
  if (!ok) End(absl::OkStatus());
}

void ReportStream::OnCancel() {
  const MutexLock lock(mutex_);
  // A read that is under way may yet bring the client's last report, and ends the stream itself.
  if (!is_reading_) End(absl::OkStatus());
}

void ReportStream::OnDone() { shared_.streams.Remove(shared_from_this()); }

void ReportStream::End(const absl::Status& status) {
  if (std::exchange(phase_, Phase::kEnded) != Phase::kEnded) Finish(ToGrpc(status));
}

}  // namespace podreg::internal

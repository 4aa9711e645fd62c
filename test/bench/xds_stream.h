// An xDS client that only keeps what it was sent.
#pragma once

#include <fcntl.h>
#include <grpcpp/create_channel_posix.h>
#include <grpcpp/generic/generic_stub.h>
#include <grpcpp/grpcpp.h>
#include <grpcpp/impl/codegen/proto_utils.h>

#include <deque>
#include <optional>
#include <semaphore>
#include <set>

#include "client/base/mutex.h"
#include "client/base/strings.h"
#include "podreg_xds.pb.h"
#include "registry/plugins/grpc/resources.h"
#include "test/support/sockets.h"

namespace podreg::bench {

using View = std::multiset<std::string>;

inline View ViewOf(const std::string& bytes) {
  xds::ClusterLoadAssignment assignment;
  View view;
  if (!assignment.ParseFromString(bytes)) return view;
  for (const auto& locality : assignment.endpoints()) {
    for (const auto& one : locality.lb_endpoints()) {
      const auto& address = one.endpoint().address().socket_address();
      view.insert(internal::Cat(address.address(), ":", address.port_value()));
    }
  }
  return view;
}

// Reports one call as often as the server asks.
class LoadReports final
    : public grpc::ClientBidiReactor<xds::LoadStatsRequest, xds::LoadStatsResponse> {
 public:
  LoadReports(const std::shared_ptr<grpc::Channel>& channel, const std::string& target)
      : stub_(channel) {
    request_.mutable_node()->set_id("bench");
    xds::ClusterStats& cluster = *request_.add_cluster_stats();
    cluster.set_cluster_name(target);
    xds::UpstreamLocalityStats& locality = *cluster.add_upstream_locality_stats();
    locality.mutable_locality()->set_sub_zone("1@1");
    locality.set_total_successful_requests(1);
    stub_.PrepareBidiStreamingCall(
        &context_, "/envoy.service.load_stats.v3.LoadReportingService/StreamLoadStats", {}, this);
    AddHold();
    StartWrite(&request_);
    StartCall();
  }
  LoadReports(const LoadReports&) = delete;
  LoadReports& operator=(const LoadReports&) = delete;
  ~LoadReports() override {
    context_.TryCancel();
    RemoveHold();
    ended_.acquire();
  }

  // Call it once a second.
  void Tick() {
    if (interval_ == 0 || ++waited_ < interval_ || is_writing_.exchange(true)) return;
    waited_ = 0;
    ++calls_;
    StartWrite(&request_);
  }

  long calls() const { return calls_; }

 private:
  void OnWriteDone(bool ok) override {
    if (ok && interval_ == 0) StartRead(&response_);
    is_writing_ = !ok;
  }
  void OnReadDone(bool ok) override {
    if (ok) interval_ = response_.load_reporting_interval().seconds();
  }
  void OnDone(const grpc::Status& /*status*/) override { ended_.release(); }

  grpc::TemplatedGenericStub<xds::LoadStatsRequest, xds::LoadStatsResponse> stub_;
  grpc::ClientContext context_;
  xds::LoadStatsRequest request_;
  xds::LoadStatsResponse response_;
  std::atomic<bool> is_writing_ = true;
  std::atomic<long> interval_ = 0;
  // So that they do not all report in the same second.
  inline static long made = 0;
  long waited_ = made++ % 5;
  std::atomic<long> calls_ = 1;
  std::binary_semaphore ended_{0};
};

// Asks for the three resources of a target, and acknowledges each response, as gRPC does.
class XdsStream final
    : public grpc::ClientBidiReactor<xds::DiscoveryRequest, xds::DiscoveryResponse> {
 public:
  // `from` is as for Dial.
  XdsStream(int port, std::string target, const std::string& zone, bool reads = true, int from = 1)
      : target_(std::move(target)),
        reads_(reads),
        channel_(OwnChannel(port, reads, from)),
        stub_(channel_) {
    for (const char* type : internal::kResourceTypes) Queue(type);
    requests_.front().mutable_node()->set_id("bench");
    requests_.front().mutable_node()->mutable_locality()->set_zone(zone);
    stub_.PrepareBidiStreamingCall(
        &context_,
        "/envoy.service.discovery.v3.AggregatedDiscoveryService/StreamAggregatedResources", {},
        this);
    if (!reads_) AddHold();
    StartWrite(&requests_.front());
    StartCall();
  }
  XdsStream(const XdsStream&) = delete;
  XdsStream& operator=(const XdsStream&) = delete;
  ~XdsStream() override {
    context_.TryCancel();
    if (!reads_) RemoveHold();
    internal::MutexLock lock(mutex_);
    while (!end_) ended_.Wait(lock);
  }

  const std::string& target() const { return target_; }
  const std::shared_ptr<grpc::Channel>& channel() const { return channel_; }

  // Throws if the stream has ended.
  std::string assignment() {
    const internal::MutexLock lock(mutex_);
    if (end_) throw std::runtime_error("a stream ended: " + *end_);
    return assignment_;
  }

  Deadline last_arrival() {
    const internal::MutexLock lock(mutex_);
    return last_arrival_;
  }

 private:
  static std::shared_ptr<grpc::Channel> OwnChannel(int port, bool reads, int from) {
    grpc::ChannelArguments arguments;
    // Otherwise gRPC would read megabytes ahead on its behalf.
    if (!reads) arguments.SetInt(GRPC_ARG_HTTP2_BDP_PROBE, 0);
    const int socket = test::Dial(port, from);
    if (socket < 0 || fcntl(socket, F_SETFL, O_NONBLOCK) != 0)
      throw std::runtime_error("cannot connect to podregd; is ulimit -n high enough?");
    return grpc::CreateCustomInsecureChannelFromFd("xds", socket, arguments);
  }

  void Queue(const std::string& type) {
    xds::DiscoveryRequest& request = requests_.emplace_back();
    request.set_type_url(type);
    request.add_resource_names(target_);
    request.set_version_info(response_.version_info());
    request.set_response_nonce(response_.nonce());
  }

  void OnWriteDone(bool ok) override {
    requests_.pop_front();
    if (ok && !requests_.empty()) return StartWrite(&requests_.front());
    if (ok && reads_) StartRead(&response_);
  }

  void OnReadDone(bool ok) override {
    if (!ok) return;
    if (response_.type_url() == internal::kAssignmentType && !response_.resources().empty()) {
      const internal::MutexLock lock(mutex_);
      assignment_.swap(*response_.mutable_resources(0)->mutable_value());
      last_arrival_ = std::chrono::steady_clock::now();
    }
    Queue(response_.type_url());
    StartWrite(&requests_.front());
  }

  void OnDone(const grpc::Status& status) override {
    const internal::MutexLock lock(mutex_);
    end_ = internal::Cat("code ", status.error_code(), ", ", status.error_message());
    ended_.NotifyAll();
  }

  const std::string target_;
  const bool reads_;
  const std::shared_ptr<grpc::Channel> channel_;
  grpc::TemplatedGenericStub<xds::DiscoveryRequest, xds::DiscoveryResponse> stub_;
  grpc::ClientContext context_;
  // One read or write is in flight at a time, and these belong to it.
  std::deque<xds::DiscoveryRequest> requests_;
  xds::DiscoveryResponse response_;

  internal::Mutex mutex_;
  internal::Condition ended_;
  std::string assignment_ ABSL_GUARDED_BY(mutex_);
  Deadline last_arrival_ ABSL_GUARDED_BY(mutex_);
  std::optional<std::string> end_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace podreg::bench

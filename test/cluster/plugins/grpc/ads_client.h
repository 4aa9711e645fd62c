// A bare xDS stream, for what a stock client would not say or show.
#pragma once

#include <fcntl.h>
#include <grpcpp/create_channel_posix.h>
#include <grpcpp/grpcpp.h>
#include <grpcpp/impl/codegen/proto_utils.h>
#include <grpcpp/support/sync_stream.h>

#include "podreg_xds.pb.h"
#include "registry/plugins/grpc/resources.h"
#include "test/support/sockets.h"
#include "test/support/testing.h"

namespace podreg::test {

using internal::kAssignmentType;
using internal::kClusterType;
using internal::kListenerType;

inline constexpr const char* kAdsPath =
    "/envoy.service.discovery.v3.AggregatedDiscoveryService/StreamAggregatedResources";

class AdsClient {
 public:
  // Each has a connection of its own.
  explicit AdsClient(int port) : AdsClient(Cat("ipv4:127.0.0.1:", port)) {}
  explicit AdsClient(const std::string& target)
      : AdsClient(
            grpc::CreateCustomChannel(target, grpc::InsecureChannelCredentials(), Arguments())) {}
  explicit AdsClient(std::shared_ptr<grpc::Channel> channel) : channel_(std::move(channel)) {
    context_.set_deadline(std::chrono::system_clock::now() + 3min);
    const grpc::internal::RpcMethod method(kAdsPath, grpc::internal::RpcMethod::BIDI_STREAMING);
    stream_.reset(grpc::internal::ClientReaderWriterFactory<
                  xds::DiscoveryRequest, xds::DiscoveryResponse>::Create(channel_.get(), method,
                                                                         &context_));
  }

  // One connection, for any number of streams. `from` is as for Dial.
  static std::shared_ptr<grpc::Channel> Connect(int port, int from) {
    const int socket = Dial(port, from);
    fcntl(socket, F_SETFL, O_NONBLOCK);
    return grpc::CreateCustomInsecureChannelFromFd("xds", socket, Arguments());
  }

  // It acknowledges the last response, or with a `complaint` rejects it.
  void Want(const std::string& type, const Lines& names, const std::string& complaint = "") {
    xds::DiscoveryRequest request;
    request.mutable_node()->set_id("tester");
    if (!stated_namespace.empty()) {
      (*request.mutable_node()->mutable_metadata()->mutable_fields())["namespace"].set_string_value(
          stated_namespace);
    }
    request.set_type_url(type);
    request.set_response_nonce(nonces_[type]);
    request.set_version_info(version);
    for (const std::string& name : names) request.add_resource_names(name);
    if (!complaint.empty()) request.mutable_error_detail()->set_message(complaint);
    if (end_.empty()) stream_->Write(request);
  }

  // The next response, as "name name" or "name[ip:port ip:port] name[]"; or how the stream ended.
  std::string Next() {
    xds::DiscoveryResponse response;
    if (!end_.empty()) return end_;
    if (!stream_->Read(&response)) {
      const grpc::Status status = stream_->Finish();
      return end_ = Cat("ended ", status.error_code(), ": ", status.error_message());
    }
    nonces_[response.type_url()] = response.nonce();
    version = response.version_info();
    last_ = response;
    std::string line;
    for (const xds::Any& resource : response.resources()) {
      line += line.empty() ? "" : " ";
      line += resource.type_url() == kAssignmentType ? Assignment(resource.value())
                                                     : Name(resource.value());
    }
    return line;
  }

  const std::string& last_type() const { return last_.type_url(); }

  // The first resource of the last response.
  template <typename Message>
  Message Last() const {
    Message message;
    REQUIRE(message.ParseFromString(last_.resources(0).value()));
    return message;
  }

  // That of the last response. Set it to play a client that comes from another stream.
  std::string version;
  std::string stated_namespace;

 private:
  static grpc::ChannelArguments Arguments() {
    grpc::ChannelArguments arguments;
    arguments.SetInt(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1);
    // Its window stays at 64 KiB, so that it takes in little that Next has not asked for.
    arguments.SetInt(GRPC_ARG_HTTP2_BDP_PROBE, 0);
    return arguments;
  }

  // A listener's name and a cluster's have the same field number.
  static std::string Name(const std::string& bytes) {
    xds::Node named;
    return named.ParseFromString(bytes) ? named.id() : "unreadable";
  }

  static std::string Assignment(const std::string& bytes) {
    xds::ClusterLoadAssignment assignment;
    if (!assignment.ParseFromString(bytes)) return "unreadable";
    std::string addresses;
    for (const auto& locality : assignment.endpoints()) {
      for (const auto& one : locality.lb_endpoints()) {
        const auto& address = one.endpoint().address().socket_address();
        addresses +=
            Cat(addresses.empty() ? "" : " ", address.address(), ":", address.port_value());
      }
    }
    return Cat(assignment.cluster_name(), "[", addresses, "]");
  }

  std::shared_ptr<grpc::Channel> channel_;
  grpc::ClientContext context_;
  std::unique_ptr<grpc::ClientReaderWriter<xds::DiscoveryRequest, xds::DiscoveryResponse>> stream_;
  std::map<std::string, std::string> nonces_;
  xds::DiscoveryResponse last_;
  std::string end_;
};

}  // namespace podreg::test

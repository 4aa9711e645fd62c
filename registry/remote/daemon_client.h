// Requests to one podregd.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "client/http/transport.h"
#include "podreg/registry/registry.h"
#include "registry/remote/call_report.h"
#include "registry/remote/protocol.h"

namespace podreg::internal {

// Thread-safe. Each request has a connection of its own, and carries no credentials. No error is
// NotFound or InvalidArgument.
class DaemonClient {
 public:
  // InvalidArgument unless `url` is one. It sends no request.
  static absl::StatusOr<DaemonClient> Make(const std::string& url, StreamScope scope,
                                           ClientOptions options);

  // Gives the stream's bytes to `on_bytes` until something ends it, and says what. podregd sends
  // some at least three times within silence_limit().
  absl::Status Stream(const KeyNames& keys, std::string_view position,
                      const std::function<absl::Status(std::string_view)>& on_bytes,
                      const std::stop_token& stop) const;

  // FailedPrecondition if it reaches a podregd that does not have that stream.
  absl::Status ChangeKeys(const KeyRequest& request, const std::stop_token& stop) const;

  // As Registry::Explain, from what podregd holds.
  absl::StatusOr<std::vector<Explanation>> Explain(std::string_view name, Deadline deadline) const;

  // Returns how long podregd would like the next to wait. FailedPrecondition if it will never take
  // this one.
  absl::StatusOr<Duration> Report(const CallReport& report, const CallOptions& call) const;

  // The JSON at `path`. With a body, the request is a POST.
  absl::StatusOr<std::string> Read(const std::string& path, const CallOptions& call,
                                   std::string_view body = {}) const;

  // For a podregd that is in the same network, whatever the environment says.
  void BypassProxy() { destination_.proxy = {}; }

  // Says which podregd the error is from.
  absl::Status Blame(const absl::Status& error) const;

  Duration silence_limit() const;
  const StreamScope& scope() const { return scope_; }
  const ClientOptions& options() const { return options_; }

 private:
  DaemonClient() = default;

  absl::Status Send(Request request, const std::function<absl::Status(std::string_view)>& on_bytes,
                    const CallOptions& call) const;

  Config config_;
  Destination destination_;
  StreamScope scope_;
  ClientOptions options_;
};

}  // namespace podreg::internal

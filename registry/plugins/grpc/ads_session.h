// The state-of-the-world protocol on one stream: what the client wants, and what it was sent.
#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "podreg_xds.pb.h"
#include "registry/plugins/grpc/catalog.h"

namespace podreg::internal {

// It queues nothing: a response is worked out when the stream can take one. Not thread-safe.
class AdsSession {
 public:
  AdsSession(Catalog& catalog, Catalog::Client& client, size_t max_names, bool local)
      : catalog_(catalog), client_(client), max_names_(max_names), caller_{.local = local} {}

  // An error ends the stream.
  absl::Status OnRequest(const xds::DiscoveryRequest& request);

  // The pieces of a serialized DiscoveryResponse. None if the client has everything.
  std::vector<grpc::Slice> NextResponse();

  // Safe to log.
  std::string client_id() const { return client_id_.value_or(""); }

  void Close();

 private:
  // For each wanted name of one type, the resource that was sent last.
  using Sent = std::map<std::string, Part>;

  absl::Status Want(Sent& sent, const std::set<std::string>& names);
  // The resources of one type that are due, which then count as sent.
  std::vector<grpc::Slice> TakeDue(size_t type);

  Catalog& catalog_;
  Catalog::Client& client_;
  const size_t max_names_;
  // Both are from the first request.
  std::optional<std::string> client_id_;
  Caller caller_;
  std::array<Sent, kResourceTypes.size()> sent_;
  uint64_t responses_ = 0;
};

}  // namespace podreg::internal

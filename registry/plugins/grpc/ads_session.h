// The state-of-the-world protocol on one stream: what the client wants, and what it was sent.
#pragma once

#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "podreg_xds.pb.h"
#include "registry/plugins/grpc/catalog.h"

namespace podreg::internal {

// It queues nothing: a response is worked out when the stream can take one.
class AdsSession {
 public:
  AdsSession(Catalog& catalog, Catalog::Reader& reader, size_t max_names)
      : catalog_(catalog), reader_(reader), max_names_(max_names) {}

  Mutex& mutex() const ABSL_LOCK_RETURNED(catalog_.mutex()) { return catalog_.mutex(); }

  // An error from either ends the stream.
  absl::Status Open() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex()) { return catalog_.Join(reader_); }
  absl::Status OnRequest(const xds::DiscoveryRequest& request, Catalog::Retired& retired)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex());

  // The pieces of a serialized DiscoveryResponse. None if the client has everything.
  std::vector<grpc::Slice> NextResponse() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex());

  // Safe to log.
  std::string client_id() const ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex()) {
    return client_id_.value_or("");
  }

  void Close(Catalog::Retired& retired) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex());

 private:
  // For each wanted name of one type, the resource that was sent last.
  using Sent = std::map<std::string, Catalog::Part>;

  absl::Status Want(Sent& sent, const std::set<std::string>& names, Catalog::Retired& retired)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex());
  // The resources of one type that are due, which then count as sent.
  std::vector<grpc::Slice> TakeDue(size_t type) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex());

  Catalog& catalog_;
  Catalog::Reader& reader_;
  const size_t max_names_;
  // Both are from the first request.
  std::optional<std::string> client_id_ ABSL_GUARDED_BY(mutex());
  std::string zone_ ABSL_GUARDED_BY(mutex());
  std::array<Sent, kResourceTypes.size()> sent_ ABSL_GUARDED_BY(mutex());
  uint64_t responses_ ABSL_GUARDED_BY(mutex()) = 0;
};

}  // namespace podreg::internal

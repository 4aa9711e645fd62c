// The state-of-the-world protocol on one stream: what the client wants, and what it was sent.
#pragma once

#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>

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

  // Nothing if the client has everything.
  std::optional<xds::DiscoveryResponse> NextResponse() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex());

  void Close(Catalog::Retired& retired) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex());

 private:
  // Listeners and clusters: a response must hold all that are wanted, or it deletes the others.
  struct WholeSet {
    std::set<std::string> names;
    bool owed = false;
  };

  absl::Status WantAssignments(const std::set<std::string>& names, Catalog::Retired& retired)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex());

  Catalog& catalog_;
  Catalog::Reader& reader_;
  const size_t max_names_;
  std::string client_id_ ABSL_GUARDED_BY(mutex());
  WholeSet listeners_ ABSL_GUARDED_BY(mutex());
  WholeSet clusters_ ABSL_GUARDED_BY(mutex());
  // For each wanted name, the assignment that was sent last.
  std::map<std::string, std::shared_ptr<const std::string>> sent_ ABSL_GUARDED_BY(mutex());
  uint64_t responses_ ABSL_GUARDED_BY(mutex()) = 0;
};

}  // namespace podreg::internal

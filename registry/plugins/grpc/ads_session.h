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

// It queues nothing: a response is worked out when the stream can take one. The caller holds the
// catalog's mutex.
class AdsSession {
 public:
  AdsSession(Catalog& catalog, Catalog::Reader& reader, size_t max_names)
      : catalog_(catalog), reader_(reader), max_names_(max_names) {}

  // An error ends the stream.
  absl::Status OnRequest(const xds::DiscoveryRequest& request, Catalog::Retired& retired);

  // Nothing if the client has everything.
  std::optional<xds::DiscoveryResponse> NextResponse();

  void Close(Catalog::Retired& retired);

 private:
  // Listeners and clusters: a response must hold all that are wanted, or it deletes the others.
  struct WholeSet {
    std::set<std::string> names;
    bool owed = false;
  };

  absl::Status WantAssignments(const std::set<std::string>& names, Catalog::Retired& retired);

  Catalog& catalog_;
  Catalog::Reader& reader_;
  const size_t max_names_;
  std::string client_id_;
  WholeSet listeners_;
  WholeSet clusters_;
  // For each wanted name, the assignment that was sent last.
  std::map<std::string, std::shared_ptr<const std::string>> sent_;
  uint64_t responses_ = 0;
};

}  // namespace podreg::internal

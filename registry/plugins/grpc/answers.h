// The resources of one name, for clients in any zone. Equal answers are built once.
#pragma once

#include <grpcpp/support/slice.h>

#include <array>
#include <map>
#include <memory>
#include <string>

#include "registry/plugins/grpc/resources.h"

namespace podreg::internal {

// A serialized DiscoveryResponse that holds one resource and nothing else. Protobuf merges messages
// that follow each other, so a response is a row of these, which all streams share.
using Part = std::shared_ptr<const grpc::Slice>;
// In the order of kResourceTypes.
using Parts = std::array<Part, kResourceTypes.size()>;

// Not thread-safe, but for `target`.
class Answers {
 public:
  // `target` is what the name means to its callers, or why they cannot use it, which is logged.
  Answers(std::string name, absl::StatusOr<Target> target);

  // It names no service if there is nothing to follow.
  const Target& target() const { return resolver_.target(); }

  // It blocks as GetService does. A failure is logged, and leaves the answers as they were, but
  // for a refusal of the first lookup, which the clients are told.
  void Refresh(Registry& registry);

  // Until a lookup has succeeded there is no assignment, which would claim that there are no nodes.
  Parts For(const std::string& zone);

 private:
  const std::string name_;
  absl::Status fault_;
  TargetResolver resolver_;
  bool resolved_;
  // All zones that no node is in are under "".
  std::map<std::string, Parts> by_zone_;
};

}  // namespace podreg::internal

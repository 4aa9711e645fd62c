// The resources of one name, for clients in any zone. Equal answers are built once.
#pragma once

#include <map>
#include <memory>
#include <string>

#include "registry/plugins/grpc/caller.h"
#include "registry/plugins/grpc/resources.h"

namespace podreg::internal {

// Not thread-safe, but for `target`.
class Answers {
 public:
  // `target` is what the name means to its callers, or why they cannot use it, which is logged.
  Answers(std::string name, absl::StatusOr<Target> target, bool counts_calls);

  // It names no service if there is nothing to follow.
  const Target& target() const { return resolver_.target(); }

  // It blocks as GetService does. A failure is logged, and leaves the answers as they were, but
  // for a refusal of the first lookup, which the clients are told.
  void Refresh(Registry& registry);

  std::shared_ptr<const Resources> For(const Zone& zone);

 private:
  const std::string name_;
  const bool counts_calls_;
  absl::Status fault_;
  TargetResolver resolver_;
  bool resolved_ = false;
  // The zones that no node is in share one.
  std::map<std::string, std::shared_ptr<const Resources>> by_zone_;
};

}  // namespace podreg::internal

// One service's policy where it is stored: read afresh, and changed.
#pragma once

#include <functional>
#include <string>

#include "registry/policy/holders.h"

namespace podreg::internal {

// Not thread-safe.
class StoredPolicy {
 public:
  // `services` must outlive it. `timeout` is for each request.
  StoredPolicy(ServiceAccess& services, std::string namespace_name, std::string name,
               CallOptions call = {}, Duration timeout = Duration::max())
      : services_(services),
        namespace_(std::move(namespace_name)),
        name_(std::move(name)),
        call_(std::move(call)),
        timeout_(timeout) {}

  absl::StatusOr<Policy> Read();

  // As Registry::ChangePolicy. `look_up` gives the service's pods, as GetForCalls does.
  absl::StatusOr<PolicyOutcome> Change(const PolicyChange& change, const PolicyOptions& options,
                                       const std::function<absl::StatusOr<Snapshot>()>& look_up);

 private:
  struct Rewrite {
    // As it will be.
    HolderPtr holder;
    PairChanges annotations;
  };

  // These work from the last Read.
  absl::StatusOr<PolicyOutcome> Attempt(const PolicyChange& change, const PolicyOptions& options,
                                        const Snapshot& snapshot,
                                        const Policy::Names& known_aborts);
  std::vector<Rewrite> RewritesFor(const PairChanges& edits) const;
  absl::Status Write(const Rewrite& rewrite);
  CallOptions NextCall() const { return {std::min(call_.deadline, After(timeout_)), call_.stop}; }
  const Object* FindService(std::string_view name) const;
  std::string NameForNewHolder() const;

  ServiceAccess& services_;
  const std::string namespace_;
  const std::string name_;
  const CallOptions call_;
  const Duration timeout_;
  // Every Service of the namespace, and in order those for this service.
  std::vector<ObjectPtr> listed_;
  std::vector<HolderPtr> holders_;
};

}  // namespace podreg::internal

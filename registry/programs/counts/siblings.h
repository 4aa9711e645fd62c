// The counts of podregd's other replicas.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "client/base/mutex.h"
#include "client/base/worker.h"
#include "podreg/registry/options.h"
#include "podreg/watcher/informer.h"
#include "registry/programs/common/call_sheet.h"
#include "registry/sources/own_pod.h"

namespace podreg::daemon {

// What a replica asks another: every count of its own, and none of a third.
inline constexpr const char* kSiblingsPath = "/v1/calls?replica=true";

// Thread-safe. It asks all replicas at once, in *rounds*, and only while someone waits for one. All
// who wait share the next, so callers cannot make it ask more often. Until it is started it has no
// replica.
class Siblings {
 public:
  // Call it at most once, before the others. `options` must have been through SetUpClient.
  absl::Status Start(const RegistryOptions& options, const Metadata& labels);

  // The number of a round that has yet to begin.
  uint64_t AskForRound();
  bool HasDone(uint64_t round) const;
  // Adds what the last round gave, and who is missing from it.
  void AddTo(program::CallSheet& sheet, absl::FunctionRef<bool(const CallSeries&)> wanted) const;

 private:
  struct Round {
    std::vector<program::CallSheet> sheets{};
    std::vector<program::MissingReplica> missing{};
  };

  void Run(const std::stop_token& stop);
  Round AskAll(const std::stop_token& stop) const;

  internal::OwnPod own_;
  std::optional<SharedInformer> pods_;
  mutable internal::Mutex mutex_;
  internal::Condition asked_;
  uint64_t wanted_ ABSL_GUARDED_BY(mutex_) = 0;
  uint64_t begun_ ABSL_GUARDED_BY(mutex_) = 0;
  uint64_t done_ ABSL_GUARDED_BY(mutex_) = 0;
  std::shared_ptr<const Round> last_ ABSL_GUARDED_BY(mutex_) = std::make_shared<Round>();
  internal::Worker worker_;
};

}  // namespace podreg::daemon

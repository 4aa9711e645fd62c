// How far a view has come in the API server's history, in a form that another process with the
// same watches can compare with its own.
#pragma once

#include <cstdint>
#include <memory>
#include <stop_token>
#include <string>
#include <string_view>
#include <vector>

#include "client/base/mutex.h"
#include "podreg/client/clock.h"
#include "podreg/client/query.h"

namespace podreg::internal {

// A resourceVersion as a number, or 0 if it is none.
uint64_t VersionNumber(std::string_view version);

// The event or the list that last changed a cache.
struct LastChange {
  uint64_t version = 0;
  // A list's version moves with every write to the cluster, so a quiet watch that has the same
  // objects never gets there. These tell it: a list's newest object, and its size. 0 for an event.
  uint64_t newest = 0;
  uint64_t count = 0;
};

// Of one watch. Thread-safe.
class WatchPosition {
 public:
  // These are for the reflector. It calls Expect before the cache changes, and Reach after that.
  void Identify(const Query& query);
  void Expect(const LastChange& change);
  void Reach(uint64_t version, uint64_t count);
  // The server, asked at `time`, was at `version`, in the history that the cache follows.
  void Confirm(uint64_t version, Deadline time);
  // The watch is refused, and the view goes on without it. Until it next moves, nothing waits for
  // it.
  void Excuse();
  // It is stopped when the server should be asked that. Each call ends the use of the last token.
  std::stop_token UntilDoubted();

 private:
  friend class Positions;

  bool HasReached(const LastChange& other, Deadline since);

  mutable Mutex mutex_;
  std::string id_ ABSL_GUARDED_BY(mutex_);
  LastChange expected_ ABSL_GUARDED_BY(mutex_);
  uint64_t version_ ABSL_GUARDED_BY(mutex_) = 0;
  uint64_t count_ ABSL_GUARDED_BY(mutex_) = 0;
  bool excused_ ABSL_GUARDED_BY(mutex_) = false;
  uint64_t confirmed_version_ ABSL_GUARDED_BY(mutex_) = 0;
  Deadline confirmed_at_ ABSL_GUARDED_BY(mutex_) = Deadline::min();
  Deadline next_doubt_ ABSL_GUARDED_BY(mutex_){};
  std::stop_source doubt_ ABSL_GUARDED_BY(mutex_);
};

// Of all the watches of one view. Thread-safe.
class Positions {
 public:
  void Add(std::shared_ptr<WatchPosition> watch);

  // As Registry::Position and HasReached.
  std::string Text() const;
  bool HasReached(std::string_view text, Deadline since) const;

 private:
  // Taken before a watch's.
  mutable Mutex mutex_;
  std::vector<std::shared_ptr<WatchPosition>> watches_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace podreg::internal

// Answers that are built once for each change of the registry.
#pragma once

#include <cstdint>
#include <functional>
#include <list>
#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "client/base/mutex.h"
#include "podreg/client/clock.h"

namespace podreg::daemon {

struct Answer {
  std::shared_ptr<const std::string> body{};
  // Of the body alone, so that replicas agree on it.
  std::string etag{};
};

// Thread-safe. Clients choose the keys, so past either limit the least recently used are dropped.
// The newest always stays.
class AnswerCache {
 public:
  explicit AnswerCache(size_t max_answers = 64, size_t max_bytes = size_t{32} << 20U)
      : max_answers_(max_answers), max_bytes_(max_bytes) {}

  // Calls `build` unless it has an answer of `revision` or later, or one that was begun after the
  // client `asked`; so under churn all who wait share a build. Revisions start at 1. An error is
  // not kept.
  absl::StatusOr<Answer> Get(const std::string& key, uint64_t revision, Deadline asked,
                             const std::function<absl::StatusOr<std::string>()>& build);

 private:
  struct Slot {
    // Held through a build.
    internal::Mutex mutex;
    uint64_t revision ABSL_GUARDED_BY(mutex) = 0;
    Deadline begun ABSL_GUARDED_BY(mutex){};
    Answer answer ABSL_GUARDED_BY(mutex);
  };
  struct Place {
    std::string key;
    std::shared_ptr<Slot> slot;
    size_t bytes = 0;
  };

  std::shared_ptr<Slot> Find(const std::string& key);
  void Account(const std::shared_ptr<Slot>& slot, size_t bytes);

  const size_t max_answers_;
  const size_t max_bytes_;
  // Taken after a slot's.
  internal::Mutex mutex_;
  // The most recently used is first.
  std::list<Place> places_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace podreg::daemon

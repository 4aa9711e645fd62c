// The streams of registries that read through podregd. Each change is encoded once for all of them.
#pragma once

#include <deque>
#include <list>
#include <map>
#include <memory>
#include <set>
#include <string>

#include "client/base/chunked_list.h"
#include "client/base/mutex.h"
#include "client/base/worker.h"
#include "podreg/registry/registry.h"
#include "registry/remote/node_table.h"

namespace podreg::daemon {

// A registry for each dialect that reads only that one, so that a reader can have any of them.
using DialectRegistries = std::map<Dialect, std::shared_ptr<Registry>>;

// A reader that falls further behind than either gets a new replay in place of its backlog.
inline constexpr size_t kMaxBacklogEvents = 2048;
inline constexpr size_t kMaxBacklogBytes = size_t{4} << 20U;

// Thread-safe. It holds nothing until its first reader comes, and must outlive the streams.
class Hub {
 public:
  // Gives the bytes that are ready, which may be none. It never waits.
  using Stream = std::function<std::string()>;

  explicit Hub(const DialectRegistries& registries);

  // `wake` is called, under a lock, when a stream that gave nothing has more.
  absl::StatusOr<Stream> Open(internal::KeyNames keys, internal::StreamScope scope,
                              std::function<void()> wake);

 private:
  struct Event {
    std::string text;
    std::string namespace_name{};
    Dialect dialect{};
  };
  using EventPtr = std::shared_ptr<const Event>;
  // The put of an entry as it now is.
  struct Put {
    const internal::LiveEntry* entry;
    EventPtr event;
  };
  using Puts = internal::EditableList<Put>;
  struct Reader;

  // One dialect's changes. Only its worker uses it once that has started.
  struct Source {
    Dialect dialect{};
    std::shared_ptr<Registry> registry{};
    Watcher watcher{};
    internal::StreamDecoder decoder{};
    internal::LiveEntryFactory factory{};
    internal::NodeTable table{};
    bool started = false;
    // Until then a registry that was stale is not yet called synced.
    Deadline settled_at{};
    internal::Worker worker{};
  };

  absl::Status Start();
  void CatchUp(Source& source);
  void Publish(Source& source, const Result& result);
  void PublishHealth(Dialect dialect, const HealthReport& health);
  EventPtr HealthFor(const Reader& reader) const ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void Push(const EventPtr& event, Reader& reader) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void QueueReplay(Reader& reader) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  std::string Take(Reader& reader);
  void Close(Reader& reader);

  const std::string instance_;

  internal::Mutex mutex_;
  // By key name, and then by the entry's address. Replays share the lists' chunks.
  std::map<std::string, Puts, std::less<>> entries_ ABSL_GUARDED_BY(mutex_);
  // By key name; those of every service are under the empty one.
  std::map<std::string, std::set<Reader*>> readers_ ABSL_GUARDED_BY(mutex_);
  std::map<Dialect, HealthReport> health_ ABSL_GUARDED_BY(mutex_);

  // Taken before the other.
  internal::Mutex start_mutex_;
  // Last, so that the workers stop first.
  std::list<Source> sources_ ABSL_GUARDED_BY(start_mutex_);
};

}  // namespace podreg::daemon

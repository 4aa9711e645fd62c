// The streams of /v1/watch. Each is a subscriber of the index, and has no thread.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <string>

#include "registry/programs/callers/visit.h"
#include "registry/programs/daemon/http_server.h"
#include "registry/remote/protocol.h"

namespace podreg::daemon {

// For any client: the results of a watch. `wake` is called when the stream has more again.
EventStream StreamResults(std::shared_ptr<internal::Index> index, const Visit& visit,
                          const Target& target, bool replay, std::function<void()> wake);

// For registries that read through podregd. Thread-safe, but its streams take turns. It must
// outlive them.
class ReaderStreams {
 public:
  ReaderStreams(std::shared_ptr<internal::Index> index, bool several_namespaces);

  // The stream is stale until the index has reached the reader's `position`.
  EventStream Open(std::shared_ptr<Visit> visit, internal::KeyNames keys,
                   const internal::StreamScope& scope, Duration heartbeat,
                   std::function<void()> wake, std::string position = "");

  // NotFound if there is no such stream.
  absl::Status ChangeKeys(const internal::KeyRequest& request);

 private:
  class Stream;

  // NodesEvent, which for a whole entry is written once for the readers that take it together.
  std::string Encode(internal::EntryUpdate update);

  const std::shared_ptr<internal::Index> index_;
  const bool several_namespaces_;
  const std::string instance_;
  internal::Replays replays_;
  // By entry, and whether it is deleted.
  absl::flat_hash_map<std::pair<const internal::Entry*, bool>,
                      std::pair<std::weak_ptr<const internal::Entry>, std::string>>
      encoded_;
  size_t encoded_bytes_ = 0;
  Deadline forget_at_;
  internal::Mutex mutex_;
  std::map<std::string, std::weak_ptr<Stream>> streams_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace podreg::daemon

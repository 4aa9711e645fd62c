// Blocking calls to the Kubernetes API server.
#pragma once

#include <functional>
#include <memory>
#include <stop_token>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "podreg/client/clock.h"
#include "podreg/client/object.h"
#include "podreg/client/query.h"

namespace podreg {

struct ClientOptions {
  // This file alone. If empty: $KUBECONFIG, else ~/.kube/config, else the pod's service account.
  std::string kubeconfig{};
  // Replaces the kubeconfig's current context.
  std::string context{};
  // Replaces the context's server URL. A service account's token is never sent there.
  std::string server{};
  std::string service_account_dir = "/var/run/secrets/kubernetes.io/serviceaccount";

  // For each request but a watch.
  Duration request_timeout = std::chrono::seconds(30);
  // For each run of a credential plugin.
  Duration exec_timeout = std::chrono::seconds(30);
  // How soon a path that drops every packet is noticed. At least 3 s.
  Duration dead_path_timeout = std::chrono::seconds(20);
  // How soon a watch notices a server that has stopped answering. At least 3 s.
  Duration frozen_server_timeout = std::chrono::seconds(45);
  // Retries wait between half and all of a delay that doubles from the first to the second. While
  // the server cannot be reached at all, it grows only to 2 s.
  Duration min_retry_delay = std::chrono::milliseconds(500);
  Duration max_retry_delay = std::chrono::seconds(15);
  int page_size = 500;
  // Whether to ask for pods as protobuf, which costs both ends less than JSON.
  bool protobuf = true;
  std::shared_ptr<const Clock> clock = RealClock();
  // Whether a credential plugin may ask its questions at this process's terminal.
  bool interactive = false;
};

// Ends a call early, with DeadlineExceeded or Cancelled.
struct CallOptions {
  Deadline deadline = kNoDeadline;
  std::stop_token stop{};
};

struct ObjectList {
  std::vector<ObjectPtr> objects{};
  // Where a watch that continues this list starts.
  std::string resource_version{};
};

// Both must be set, and run on the thread that called Client::ListEach.
struct ListHandlers {
  // Runs first, and again if the list starts over: the objects so far then do not count.
  std::function<void()> on_start{};
  std::function<void(ObjectPtr object)> on_object{};
};

enum class WatchEventType { kAdded, kModified, kDeleted, kBookmark };

// Both run on the thread that called Client::Watch.
struct WatchHandlers {
  std::function<void()> on_open{};
  std::function<void(WatchEventType type, ObjectPtr object)> on_event{};
};

// Thread-safe. It starts no thread and caches no object. Errors carry the server's message and a
// code for its status: Unauthenticated (401), PermissionDenied (403), NotFound (404), Aborted
// (409), OutOfRange (410), FailedPrecondition (422), ResourceExhausted (429), or Unavailable.
// Use Connect to get one: later releases may add functions to this class.
class Client {
 public:
  virtual ~Client() = default;

  virtual const ClientOptions& options() const = 0;

  // The context's or the service account's namespace, else "default".
  virtual const std::string& default_namespace() const = 0;

  // Every page of one consistent list.
  virtual absl::StatusOr<ObjectList> List(const Query& query, const CallOptions& call = {}) = 0;

  // The version that a list would have now, at the cost of one object.
  virtual absl::StatusOr<std::string> CurrentVersion(const Query& query,
                                                     const CallOptions& call = {}) = 0;

  // Streams the changes after `resource_version`. Returns OK when the server ends the stream, as
  // it does within frozen_server_timeout, and OutOfRange if the version has expired.
  virtual absl::Status Watch(const Query& query, std::string_view resource_version,
                             const WatchHandlers& handlers, const CallOptions& call = {}) = 0;

  // Applies a JSON merge patch, or a JSON Patch if it is an array, to the object `name` and returns
  // it. Selectors are ignored.
  virtual absl::StatusOr<ObjectPtr> Patch(const Query& query, std::string_view name,
                                          std::string_view patch, const CallOptions& call = {}) = 0;

  // Finds a resource that can be watched, by the names that kubectl takes: "Widget", "widgets",
  // "cm", "widgets.example.com" or "widgets.v1.example.com". NotFound if there is none.
  virtual absl::StatusOr<Resource> Discover(std::string_view name,
                                            const CallOptions& call = {}) = 0;

  // As List, but it hands on each object as it arrives, and holds none. Gives the list's version.
  virtual absl::StatusOr<std::string> ListEach(const Query& query, const ListHandlers& handlers,
                                               const CallOptions& call = {}) = 0;

  // Creates the object that `json` describes, and returns it. Aborted if its name is taken.
  virtual absl::StatusOr<ObjectPtr> Create(const Query& query, std::string_view json,
                                           const CallOptions& call = {}) = 0;
};

// Reads the configuration; the first request comes later. InvalidArgument if it is unusable.
absl::StatusOr<std::shared_ptr<Client>> Connect(const ClientOptions& options = {});

}  // namespace podreg

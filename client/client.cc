#include "podreg/client/client.h"

#include <algorithm>

#include "absl/random/random.h"
#include "absl/strings/match.h"
#include "client/base/fork.h"
#include "client/base/status.h"
#include "client/base/worker.h"
#include "client/decode/decoder.h"
#include "client/decode/limits.h"
#include "client/decode/server_error.h"
#include "client/discovery.h"
#include "client/http/transport.h"
#include "client/scope.h"

namespace podreg {
namespace internal {
namespace {

absl::StatusOr<std::string> CollectionPath(const Query& query) {
  if (query.resource.plural.empty()) return Invalid("the query names no resource");
  std::string path = GroupVersionPath(query.resource);
  if (query.namespace_name != kAllNamespaces) {
    PODREG_RETURN_IF_ERROR(CheckName("namespace", query.namespace_name));
    path += "/namespaces/" + query.namespace_name;
  }
  return Cat(path, "/", UrlEscape(query.resource.plural));
}

std::string Parameter(std::string_view name, std::string_view value) {
  return value.empty() ? "" : Cat("&", name, "=", UrlEscape(value));
}

std::string Selectors(const Query& query) {
  return Parameter("labelSelector", query.label_selector) +
         Parameter("fieldSelector", query.field_selector);
}

// Narrows a query to one key of etcd, which need not exist. The selectors stay, as a right may
// cover only what they match: that of a Role with resourceNames does.
Query OneKeyOf(Query query) {
  if (query.resource.namespaced && query.namespace_name == kAllNamespaces) {
    query.namespace_name = "default";
  }
  std::string& fields = query.field_selector;
  if (!absl::StrContains(fields, "metadata.name=")) {
    fields += Cat(fields.empty() ? "" : ",", "metadata.name=podreg-probe");
  }
  return query;
}

// Admission policies, plugins and webhooks see only requests that the caller's rights allow.
bool IsFromAdmission(absl::string_view refusal) {
  return absl::StrContains(refusal, "denied the request") ||
         (absl::StrContains(refusal, " is forbidden: ") &&
          !absl::StrContains(refusal, " is forbidden: User "));
}

// Says what failed and, for a refusal, which right is missing.
absl::Status Failed(const absl::Status& status, std::string_view verb, const Query& query) {
  if (!absl::IsPermissionDenied(status) || IsFromAdmission(status.message())) {
    return Annotate(status, Cat("cannot ", verb, " ", Describe(query)));
  }
  return absl::PermissionDeniedError(Cat(status.message(), ": needs \"", verb, "\" on ",
                                         Describe(query), " (see docs/deploy/rbac.yaml)"));
}

class HttpClient final : public Client {
 public:
  HttpClient(ClientOptions options, Config config, Destination destination)
      : options_(std::move(options)),
        default_namespace_(config.default_namespace),
        transport_(std::move(config), std::move(destination), options_, HttpError) {}

  const ClientOptions& options() const override { return options_; }
  const std::string& default_namespace() const override { return default_namespace_; }

  absl::StatusOr<ObjectList> List(const Query& query, const CallOptions& call) override {
    ObjectList list;
    const ListHandlers collect{
        .on_start = [&] { list.objects.clear(); },
        .on_object = [&](ObjectPtr object) { list.objects.push_back(std::move(object)); }};
    PODREG_ASSIGN_OR_RETURN(list.resource_version, ListEach(query, collect, call));
    return list;
  }

  absl::StatusOr<std::string> ListEach(const Query& unscoped, const ListHandlers& handlers,
                                       const CallOptions& call) override {
    const Query query = Scoped(*this, unscoped);
    auto version = ListPages(query, options_.page_size, handlers, call);
    // The token for the next page expired. A list in one page cannot run into that again.
    if (absl::IsOutOfRange(version.status())) version = ListPages(query, 0, handlers, call);
    return version.ok() ? std::move(version) : Failed(version.status(), "list", query);
  }

  absl::StatusOr<std::string> CurrentVersion(const Query& unscoped,
                                             const CallOptions& call) override {
    const Query query = Scoped(*this, unscoped);
    // With the life of the watch before it, this bounds how long a lost etcd goes unnoticed.
    const Duration timeout =
        std::min(options_.request_timeout, std::chrono::floor<Duration>(Patience() * .3));
    const auto read = [&](const Query& part) {
      return RetryWhileThrottled(timeout, call, [&](Duration left) {
        return SendAndDecode(part, BodyShape::kList,
                             {.path = "?limit=1" + Selectors(part), .timeout = left},
                             {.on_event = [](WatchEventType, const ObjectPtr&) {}}, call);
      });
    };
    auto page = read(OneKeyOf(query));
    // An aggregated API may not select by name, and an authorizer may allow only the query itself.
    if (absl::IsInvalidArgument(page.status()) || absl::IsPermissionDenied(page.status())) {
      page = read(query);
    }
    if (!page.ok()) return Failed(page.status(), "list", query);
    return std::move(page->resource_version);
  }

  absl::Status Watch(const Query& unscoped, std::string_view resource_version,
                     const WatchHandlers& handlers, const CallOptions& call) override {
    const Query query = Scoped(*this, unscoped);
    // A quiet watch and a frozen server look alike, until the server fails to end the watch on
    // time. The jitter keeps a fleet from reconnecting in step.
    const std::chrono::duration<double> patience = Patience();
    const auto lifetime =
        std::chrono::floor<std::chrono::seconds>(patience * absl::Uniform(absl::BitGen(), .6, .85));
    const Duration limit = lifetime + std::chrono::floor<Duration>(patience * .12);
    const std::string parameters =
        Cat("?watch=true&allowWatchBookmarks=true&timeoutSeconds=", lifetime.count(),
            Parameter("resourceVersion", resource_version), Selectors(query));
    const auto on_event = [&](WatchEventType type, ObjectPtr object) {
      if (handlers.on_event) handlers.on_event(type, std::move(object));
    };
    const auto end = SendAndDecode(query, BodyShape::kWatch, {.path = parameters, .timeout = limit},
                                   {.on_open = handlers.on_open, .on_event = on_event}, call);
    return Failed(end.status(), "watch", query);
  }

  absl::StatusOr<ObjectPtr> Patch(const Query& unscoped, std::string_view name,
                                  std::string_view patch, const CallOptions& call) override {
    const Query query = Scoped(*this, unscoped);
    if (name.empty() || name == "." || name == ".." || patch.empty()) {
      return Invalid("a patch needs an object's name and a body");
    }
    return Write(query, {.path = "/" + UrlEscape(name), .body = patch}, call);
  }

  absl::StatusOr<ObjectPtr> Create(const Query& query, std::string_view json,
                                   const CallOptions& call) override {
    if (json.empty()) return Invalid("an object to create needs a body");
    return Write(Scoped(*this, query), {.body = json, .creates = true}, call);
  }

  absl::StatusOr<Resource> Discover(std::string_view name, const CallOptions& call) override {
    return DiscoverResource(name, [&](const std::string& path) {
      return RetryWhileThrottled(options_.request_timeout, call, [&](Duration left) {
        return GetDocument({.path = path, .timeout = left}, call);
      });
    });
  }

 private:
  std::chrono::duration<double> Patience() const {
    return std::min<Duration>(options_.frozen_server_timeout, std::chrono::hours(24));
  }

  // One request. It obeys Retry-After for as long as `timeout` leaves time, and tells each attempt
  // how much that is.
  template <typename Attempt>
  std::invoke_result_t<Attempt, Duration> RetryWhileThrottled(Duration timeout,
                                                              const CallOptions& call,
                                                              Attempt attempt) {
    constexpr int kMaxAttempts = 10;
    const Deadline end = After(timeout);
    for (int count = 1;; ++count) {
      auto result = attempt(std::chrono::floor<Duration>(end - std::chrono::steady_clock::now()));
      const std::optional<Duration> delay = RetryAfter(result.status());
      if (!delay || count == kMaxAttempts || After(*delay) >= std::min(end, call.deadline)) {
        return result;
      }
      if (!Sleep(*options_.clock, *delay, call.stop)) return absl::CancelledError("cancelled");
    }
  }

  absl::StatusOr<ObjectPtr> Write(const Query& query, const Request& request,
                                  const CallOptions& call) {
    ObjectPtr written;
    const auto end = Fetch(query, BodyShape::kObject, request, call,
                           [&](ObjectPtr object) { written = std::move(object); });
    if (!end.ok()) return Failed(end.status(), request.creates ? "create" : "patch", query);
    return written;
  }

  absl::StatusOr<std::string> GetDocument(const Request& request, const CallOptions& call) {
    std::string body;
    const auto append = [&](std::string_view bytes) {
      body.append(bytes);
      return body.size() > kMaxObjectBytes ? ObjectTooLarge() : absl::OkStatus();
    };
    const auto accept = [](std::string_view /*type*/) { return absl::OkStatus(); };
    PODREG_RETURN_IF_ERROR(
        transport_.Send(request, {.on_headers = accept, .on_body = append}, call));
    return body;
  }

  absl::StatusOr<std::string> ListPages(const Query& query, int page_size,
                                        const ListHandlers& handlers, const CallOptions& call) {
    handlers.on_start();
    std::string version;
    std::string token;
    do {
      const std::string parameters =
          Cat("?limit=", page_size, Parameter("continue", token), Selectors(query));
      PODREG_ASSIGN_OR_RETURN(ListMeta page, Fetch(query, BodyShape::kList, {.path = parameters},
                                                   call, handlers.on_object));
      // Any JSON object would otherwise pass for an empty list, and delete everything.
      if (page.resource_version.empty()) return absl::DataLossError("the answer is not a list");
      if (!token.empty() && page.continue_token == token) {
        return absl::DataLossError("the server sent the same page twice");
      }
      version = std::move(page.resource_version);
      token = std::move(page.continue_token);
    } while (!token.empty());
    return version;
  }

  absl::StatusOr<ListMeta> Fetch(const Query& query, BodyShape shape, Request request,
                                 const CallOptions& call,
                                 const std::function<void(ObjectPtr)>& on_object) {
    const WatchHandlers collect{.on_event = [&](WatchEventType /*type*/, ObjectPtr object) {
      on_object(std::move(object));
    }};
    return RetryWhileThrottled(options_.request_timeout, call, [&](Duration left) {
      request.timeout = left;
      return SendAndDecode(query, shape, request, collect, call);
    });
  }

  std::string Accept(const Query& query, BodyShape shape) const {
    if (query.representation == Representation::kMetadata ||
        query.representation == Representation::kAnnotations) {
      return Cat(kJsonType, ";as=PartialObjectMetadata", shape == BodyShape::kList ? "List" : "",
                 ";g=meta.k8s.io;v=v1,", kJsonType);
    }
    const bool protobuf = options_.protobuf && query.representation == Representation::kSlim &&
                          query.resource.group.empty() && query.resource.plural == "pods";
    return protobuf ? Cat(kProtobufType, ",", kJsonType) : std::string(kJsonType);
  }

  // The path of `request` is relative to the query's collection.
  absl::StatusOr<ListMeta> SendAndDecode(const Query& query, BodyShape shape, Request request,
                                         const WatchHandlers& handlers, const CallOptions& call) {
    PODREG_ASSIGN_OR_RETURN(const std::string path, CollectionPath(query));
    request.path.insert(0, path);
    request.accept = Accept(query, shape);
    std::unique_ptr<Decoder> decoder;
    size_t received = 0;
    const auto on_headers = [&](std::string_view content_type) -> absl::Status {
      PODREG_ASSIGN_OR_RETURN(decoder,
                              MakeDecoder(content_type, {.shape = shape,
                                                         .resource = query.resource,
                                                         .representation = query.representation,
                                                         .on_object = handlers.on_event,
                                                         .pod_ports = query.pod_ports,
                                                         .pod_placement = query.pod_placement}));
      if (handlers.on_open) handlers.on_open();
      return absl::OkStatus();
    };
    const auto on_body = [&](std::string_view bytes) {
      // libcurl reads a long backlog without returning to the loop that would notice.
      if (call.stop.stop_requested()) return absl::CancelledError("cancelled");
      received += bytes.size();
      if (shape == BodyShape::kWatch || received <= kMaxPageBytes) return decoder->Feed(bytes);
      return absl::ResourceExhaustedError(
          Cat("a page is larger than the limit of ", kMaxPageBytes / kMiB, " MiB"));
    };
    PODREG_RETURN_IF_ERROR(
        transport_.Send(request, {.on_headers = on_headers, .on_body = on_body}, call));
    if (!decoder) return CutShort();
    return decoder->Finish();
  }

  const ClientOptions options_;
  const std::string default_namespace_;
  Transport transport_;
};

absl::Status CheckOptions(const ClientOptions& options) {
  constexpr Duration kShortestDetection = std::chrono::seconds(3);
  if (std::min(options.dead_path_timeout, options.frozen_server_timeout) < kShortestDetection) {
    return Invalid("dead_path_timeout and frozen_server_timeout must be at least 3 s");
  }
  if (std::min({options.request_timeout, options.exec_timeout, options.min_retry_delay,
                options.max_retry_delay}) <= Duration::zero() ||
      options.page_size <= 0) {
    return Invalid("timeouts, retry delays and page_size must be positive");
  }
  return options.clock ? absl::OkStatus() : Invalid("the clock is null");
}

}  // namespace
}  // namespace internal

absl::StatusOr<std::shared_ptr<Client>> Connect(const ClientOptions& options) {
  PODREG_RETURN_IF_ERROR(internal::CheckOptions(options));
  PODREG_ASSIGN_OR_RETURN(internal::Config config, internal::LoadConfig(options));
  PODREG_ASSIGN_OR_RETURN(internal::Destination destination, internal::ChooseDestination(config));
  return internal::MakeForkSafe<internal::HttpClient>(options, std::move(config),
                                                      std::move(destination));
}

}  // namespace podreg

#include "registry/programs/daemon/http_server.h"

#include <microhttpd.h>
#include <netdb.h>

#include <algorithm>

#include "client/base/guarded.h"
#include "client/base/host_port.h"
#include "client/base/json.h"
#include "client/base/status.h"

namespace podreg::daemon {
namespace {

using internal::Cat;
using internal::Guarded;
using internal::MutexLock;

// For the request line and the headers; a request that needs more gets 414 or 431.
constexpr size_t kMaxRequestBytes = size_t{32} * 1024;
// For connections that were told to make room and have yet to close.
constexpr size_t kClosingConnections = 256;

int SocketOf(MHD_Connection* connection) {
  return MHD_get_connection_info(connection, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd;
}

// Owned by libmicrohttpd while it is sent.
struct Body {
  HttpResponse response;
  size_t offset = 0;

  static ssize_t Read(void* context, uint64_t /*position*/, char* buffer, size_t room) {
    auto& self = *static_cast<Body*>(context);
    std::string& pending = self.response.body;
    if (self.offset == pending.size()) {
      if (!self.response.stream) return MHD_CONTENT_READER_END_OF_STREAM;
      auto next = Guarded("an HTTP stream", [&]() -> absl::StatusOr<std::optional<std::string>> {
        return self.response.stream();
      });
      if (!next.ok()) return MHD_CONTENT_READER_END_WITH_ERROR;
      std::optional<std::string>& piece = *next;
      if (!piece) return MHD_CONTENT_READER_END_OF_STREAM;
      pending = *std::move(piece);
      self.offset = 0;
    }
    const size_t count = pending.copy(buffer, room, self.offset);
    self.offset += count;
    return static_cast<ssize_t>(count);
  }

  static void Free(void* context) { delete static_cast<Body*>(context); }
};

MHD_Result Send(MHD_Connection* connection, HttpResponse response) {
  const unsigned code = response.code;
  const uint64_t size = response.stream ? MHD_SIZE_UNKNOWN : response.body.size();
  auto* body = new Body{.response = std::move(response)};
  MHD_Response* out =
      MHD_create_response_from_callback(size, kMaxRequestBytes, Body::Read, body, Body::Free);
  MHD_add_response_header(out, "Content-Type", body->response.content_type.c_str());
  MHD_add_response_header(out, "Cache-Control", "no-store");
  MHD_add_response_header(out, "X-Content-Type-Options", "nosniff");
  // Trusted types make the browser itself refuse to parse a string as markup.
  MHD_add_response_header(
      out, "Content-Security-Policy",
      "default-src 'none'; script-src 'unsafe-inline'; style-src 'unsafe-inline'; "
      "connect-src 'self'; img-src data:; require-trusted-types-for 'script'");
  if (code == MHD_HTTP_METHOD_NOT_ALLOWED) MHD_add_response_header(out, "Allow", "GET, HEAD");
  const MHD_Result result = MHD_queue_response(connection, code, out);
  MHD_destroy_response(out);
  return result;
}

}  // namespace

HttpResponse JsonError(unsigned code, std::string_view message) {
  return {.code = code,
          .body = internal::JsonWriter().BeginObject().Field("error", message).EndObject().str() +
                  "\n"};
}

struct HttpServer::Callbacks {
  static void OnConnection(void* server, MHD_Connection* connection, void** /*context*/,
                           MHD_ConnectionNotificationCode event) {
    auto& self = *static_cast<HttpServer*>(server);
    const int fd = SocketOf(connection);
    event == MHD_CONNECTION_NOTIFY_STARTED ? self.Opened(fd) : self.Closed(fd);
  }

  static void OnCompleted(void* server, MHD_Connection* connection, void** /*context*/,
                          MHD_RequestTerminationCode /*why*/) {
    static_cast<HttpServer*>(server)->SetActivity(SocketOf(connection), Activity::kWaiting);
  }

  static MHD_Result OnArgument(void* request, MHD_ValueKind /*kind*/, const char* key,
                               const char* value) {
    static_cast<HttpRequest*>(request)->query.emplace(key, value == nullptr ? "" : value);
    return MHD_YES;
  }

  static MHD_Result OnRequest(void* server, MHD_Connection* connection, const char* path,
                              const char* method, const char* /*version*/, const char* /*upload*/,
                              size_t* /*upload_size*/, void** context) {
    auto& self = *static_cast<HttpServer*>(server);
    if (std::string_view(method) != "GET" && std::string_view(method) != "HEAD") {
      return Send(connection, JsonError(MHD_HTTP_METHOD_NOT_ALLOWED, "podregd is read-only"));
    }
    const char* length = MHD_lookup_connection_value(connection, MHD_HEADER_KIND, "Content-Length");
    if ((length != nullptr && std::string_view(length) != "0") ||
        MHD_lookup_connection_value(connection, MHD_HEADER_KIND, "Transfer-Encoding") != nullptr) {
      return Send(connection, JsonError(413, "a request may have no body"));
    }
    // An answer to the first call, which has only the headers, would close the connection.
    if (std::exchange(*context, server) == nullptr) return MHD_YES;

    HttpRequest request{.path = path, .query = {}};
    MHD_get_connection_values(connection, MHD_GET_ARGUMENT_KIND, OnArgument, &request);
    self.SetActivity(SocketOf(connection), Activity::kResponding);
    auto handled = Guarded(
        "an HTTP route", [&]() -> absl::StatusOr<HttpResponse> { return self.handler_(request); });
    HttpResponse response = handled.ok() ? *std::move(handled)
                                         : JsonError(MHD_HTTP_INTERNAL_SERVER_ERROR,
                                                     internal::ToStd(handled.status().message()));
    // libmicrohttpd would end an empty chunked body, and so corrupt the connection.
    if (std::string_view(method) == "HEAD") response.stream = nullptr;
    if (response.stream && !self.SetActivity(SocketOf(connection), Activity::kStreaming)) {
      response =
          JsonError(MHD_HTTP_SERVICE_UNAVAILABLE,
                    Cat("podregd is at its limit of ", self.limits_.streams, " event streams"));
    }
    return Send(connection, std::move(response));
  }
};

absl::StatusOr<std::unique_ptr<HttpServer>> HttpServer::Start(const std::string& address,
                                                              HttpLimits limits, Handler handler) {
  const internal::HostPort parts =
      internal::SplitListenAddress(address).value_or(internal::HostPort());
  const std::string host(parts.host);
  addrinfo hints{};
  hints.ai_flags = AI_NUMERICHOST | AI_NUMERICSERV;
  addrinfo* found = nullptr;
  if (getaddrinfo(host.c_str(), Cat(parts.number).c_str(), &hints, &found) != 0) {
    return internal::Invalid(internal::Quote(address), " is not an IP address and a port");
  }
  const std::unique_ptr<addrinfo, decltype(&freeaddrinfo)> owned(found, freeaddrinfo);

  limits.streams = std::min(limits.streams, limits.connections / 2);
  auto server = std::make_unique<HttpServer>(limits, std::move(handler));
  unsigned flags = MHD_USE_THREAD_PER_CONNECTION;
  flags |= unsigned{MHD_USE_POLL_INTERNAL_THREAD} | unsigned{MHD_USE_ITC};
  if (found->ai_family == AF_INET6) flags |= host == "::" ? MHD_USE_DUAL_STACK : MHD_USE_IPv6;
  server->daemon_ = MHD_start_daemon(
      flags, 0, nullptr, nullptr, Callbacks::OnRequest, server.get(),  //
      MHD_OPTION_SOCK_ADDR, found->ai_addr,                            //
      MHD_OPTION_CONNECTION_LIMIT, static_cast<unsigned>(limits.connections + kClosingConnections),
      MHD_OPTION_CONNECTION_MEMORY_LIMIT, kMaxRequestBytes,                 //
      MHD_OPTION_CONNECTION_TIMEOUT, limits.idle_seconds,                   //
      MHD_OPTION_NOTIFY_CONNECTION, Callbacks::OnConnection, server.get(),  //
      MHD_OPTION_NOTIFY_COMPLETED, Callbacks::OnCompleted, server.get(), MHD_OPTION_END);
  if (server->daemon_ != nullptr) return server;
  return absl::UnavailableError(
      Cat("cannot listen for HTTP on ", address, ": ", internal::ErrnoText(errno)));
}

HttpServer::~HttpServer() {
  if (daemon_ != nullptr) MHD_stop_daemon(daemon_);
}

int HttpServer::port() const {
  return MHD_get_daemon_info(daemon_, MHD_DAEMON_INFO_BIND_PORT)->port;
}

void HttpServer::Opened(int fd) {
  const MutexLock lock(mutex_);
  if (connections_.size() >= limits_.connections) {
    // Refusing the newcomer would let idle and stalled clients lock out everyone else.
    const auto oldest = std::ranges::min_element(connections_, {}, [](const auto& entry) {
      return std::pair(entry.second.activity == Activity::kStreaming, entry.second.since);
    });
    if (oldest->second.activity == Activity::kWaiting) {
      const std::string body =
          JsonError(0, Cat("podregd is at its limit of ", limits_.connections, " connections"))
              .body;
      const std::string refusal = Cat(
          "HTTP/1.1 503 Service Unavailable\r\nConnection: close\r\nContent-Type: application/json"
          "\r\nContent-Length: ",
          body.size(), "\r\n\r\n", body);
      send(oldest->first, refusal.data(), refusal.size(), MSG_NOSIGNAL | MSG_DONTWAIT);
    }
    shutdown(oldest->first, SHUT_RDWR);
    connections_.erase(oldest);
  }
  connections_[fd] = {.activity = Activity::kWaiting, .since = std::chrono::steady_clock::now()};
}

void HttpServer::Closed(int fd) {
  const MutexLock lock(mutex_);
  connections_.erase(fd);
}

bool HttpServer::SetActivity(int fd, Activity activity) {
  const MutexLock lock(mutex_);
  if (activity == Activity::kStreaming) {
    const auto streams =
        std::ranges::count(connections_, Activity::kStreaming,
                           [](const auto& entry) { return entry.second.activity; });
    if (static_cast<size_t>(streams) >= limits_.streams) return false;
  }
  if (const auto found = connections_.find(fd); found != connections_.end()) {
    found->second = {.activity = activity, .since = std::chrono::steady_clock::now()};
  }
  return true;
}

}  // namespace podreg::daemon

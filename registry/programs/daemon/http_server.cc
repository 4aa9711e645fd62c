#include "registry/programs/daemon/http_server.h"

#include <netdb.h>
#include <netinet/tcp.h>

#include <algorithm>

#include "absl/strings/numbers.h"
#include "client/base/deferred_log.h"
#include "client/base/guarded.h"
#include "client/base/host_port.h"
#include "client/base/json.h"
#include "client/base/moving.h"
#include "client/base/worker.h"
#include "registry/programs/daemon/http_call.h"

namespace podreg::daemon {
namespace {

using internal::Cat;
using internal::Guarded;
using internal::MutexLock;
using std::chrono::steady_clock;

// For the request line and the headers, past which it gets 414 or 431; and again for a body.
constexpr size_t kMaxRequestBytes = size_t{32} * 1024;
// What the kernel holds for a client that does not read.
constexpr int kMaxUnsentBytes = 64 * 1024;
// For connections that were told to make room and have yet to close.
constexpr size_t kClosingConnections = 16;
// The listener, epoll, and the one that wakes it.
constexpr size_t kOwnDescriptors = 3;
constexpr size_t kFewestConnections = 4;
constexpr Duration kHeartbeatCheck(250);

int SocketOf(MHD_Connection* connection) {
  return MHD_get_connection_info(connection, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd;
}

// Empty if it has none.
std::string_view HeaderOf(MHD_Connection* connection, const char* name) {
  const char* value = MHD_lookup_connection_value(connection, MHD_HEADER_KIND, name);
  return value == nullptr ? "" : value;
}

// Of a request, by its method and its headers.
std::optional<HttpResponse> RefusalOf(MHD_Connection* connection, std::string_view method) {
  const bool is_post =
      method == "POST" && HeaderOf(connection, "Content-Type").starts_with("application/json");
  if (!is_post && method != "GET" && method != "HEAD")
    return JsonError(MHD_HTTP_METHOD_NOT_ALLOWED, "podregd is read-only");
  const std::string_view length = HeaderOf(connection, "Content-Length");
  size_t bytes = 0;
  if ((length.empty() || absl::SimpleAtoi(internal::ToAbsl(length), &bytes)) &&
      bytes <= (is_post ? kMaxRequestBytes : 0) &&
      HeaderOf(connection, "Transfer-Encoding").empty())
    return std::nullopt;
  return JsonError(
      413, is_post ? Cat("a body must state its length, of at most ", kMaxRequestBytes, " bytes")
                   : "a request may have no body");
}

bool HasIpv6() { return internal::Descriptor(socket(AF_INET6, SOCK_STREAM, 0)).get() >= 0; }

HttpResponse Respond(const std::function<HttpResponse()>& route) {
  auto made = Guarded("an HTTP route", [&]() -> absl::StatusOr<HttpResponse> { return route(); });
  if (made.ok()) return *std::move(made);
  return JsonError(MHD_HTTP_INTERNAL_SERVER_ERROR, internal::ToStd(made.status().message()));
}

}  // namespace

HttpResponse JsonError(unsigned code, std::string_view message) {
  return {.code = code,
          .body = internal::JsonWriter().BeginObject().Field("error", message).EndObject().str() +
                  "\n"};
}

size_t HttpLimits::descriptors() const {
  return connections + kClosingConnections + kOwnDescriptors;
}

HttpLimits HttpLimits::Within(size_t available) const {
  constexpr size_t kOthers = kClosingConnections + kOwnDescriptors;
  HttpLimits lowered = *this;
  lowered.connections =
      std::min(connections, std::max(available, kOthers + kFewestConnections) - kOthers);
  lowered.streams = std::min(streams, lowered.connections / 2);
  return lowered;
}

struct HttpServer::Callbacks {
  // Owned by libmicrohttpd from a request's headers to its end.
  struct Request {
    std::shared_ptr<HttpCall> call;
    std::optional<std::string> body{};
    bool dispatched = false;
  };

  static void OnConnection(void* server, MHD_Connection* connection, void** /*context*/,
                           MHD_ConnectionNotificationCode event) {
    auto& self = *static_cast<HttpServer*>(server);
    const int fd = SocketOf(connection);
    if (event == MHD_CONNECTION_NOTIFY_STARTED) return self.Opened(fd);
    const MutexLock lock(self.mutex_);
    self.connections_.erase(fd);
  }

  static void OnCompleted(void* server, MHD_Connection* connection, void** context,
                          MHD_RequestTerminationCode /*why*/) {
    const std::unique_ptr<Request> request(static_cast<Request*>(std::exchange(*context, nullptr)));
    if (request) request->call->End();
    auto& self = *static_cast<HttpServer*>(server);
    const MutexLock lock(self.mutex_);
    self.SetActivity(SocketOf(connection), Activity::kWaiting);
  }

  static MHD_Result OnArgument(void* request, MHD_ValueKind /*kind*/, const char* key,
                               const char* value) {
    static_cast<HttpRequest*>(request)->query.emplace(key, value == nullptr ? "" : value);
    return MHD_YES;
  }

  static MHD_Result OnRequest(void* server, MHD_Connection* connection, const char* path,
                              const char* method, const char* /*version*/, const char* upload,
                              size_t* upload_size, void** context) {
    auto& self = *static_cast<HttpServer*>(server);
    const bool first = *context == nullptr;
    if (first) *context = new Request{std::make_shared<HttpCall>(connection, self.streams_)};
    Request& request = *static_cast<Request*>(*context);
    const std::shared_ptr<HttpCall>& call = request.call;
    const bool is_get = std::string_view(method) == "GET";
    if (first) {
      if (std::string_view(method) == "POST") request.body.emplace();
      std::optional<HttpResponse> refusal = RefusalOf(connection, method);
      // Any other answer to this call, which has only the headers, would close the connection.
      return refusal ? call->Send(*std::move(refusal)) : MHD_YES;
    }
    if (*upload_size > 0 && request.body) {
      request.body->append(upload, std::exchange(*upload_size, 0));
      return MHD_YES;
    }
    if (!std::exchange(request.dispatched, true)) Dispatch(self, connection, path, request);
    std::optional<HttpResponse> response = call->TakeResponseOrSuspend();
    if (!response) return MHD_YES;

    const int fd = SocketOf(connection);
    // For HEAD, libmicrohttpd would end an empty chunked body, and so corrupt the connection.
    const bool with_stream = is_get && call->has_stream();
    MutexLock lock(self.mutex_);
    self.SetActivity(fd, Activity::kResponding);
    const std::string refusal = with_stream ? self.SetActivity(fd, Activity::kStreaming, call) : "";
    if (with_stream && refusal.empty()) self.connections_.at(fd).is_due = response->is_due;
    lock.Unlock();
    if (refusal.empty()) return call->Send(*std::move(response), with_stream);
    return call->Send(JsonError(MHD_HTTP_SERVICE_UNAVAILABLE, refusal));
  }

  // Gives the call its response, now or from a worker.
  static void Dispatch(HttpServer& self, MHD_Connection* connection, const char* path,
                       Request& whole) {
    const std::shared_ptr<HttpCall>& call = whole.call;
    const int fd = SocketOf(connection);
    const std::optional<std::string> peer = internal::PeerOf(fd);
    // It has gone, and must not pass for one on loopback.
    if (!peer) return call->End();
    HttpRequest request{.path = path,
                        .body = std::move(whole.body),
                        .ip = internal::RemoteHostOf(*peer),
                        .host_header = std::string(HeaderOf(connection, "Host")),
                        .wake = [call] { call->Wake(); },
                        .refused_so_far = self.refusals_};
    MHD_get_connection_values(connection, MHD_GET_ARGUMENT_KIND, OnArgument, &request);
    HttpResponse response = Respond([&] { return self.handler_(request); });
    if (!response.later) return call->SetResponse(std::move(response));
    const MutexLock lock(self.mutex_);
    if (!response.is_due) return self.Work(fd, call, std::move(response.later));
    if (!self.SetActivity(fd, Activity::kResponding, call).empty()) return call->End();
    self.connections_.at(fd).later = std::move(response.later);
    self.connections_.at(fd).is_due = std::move(response.is_due);
  }
};

absl::StatusOr<std::unique_ptr<HttpServer>> HttpServer::Start(const std::string& address,
                                                              HttpLimits limits, Handler handler) {
  const std::optional<internal::HostPort> parts = internal::SplitListenAddress(address);
  std::string host(parts ? parts->host : "");
  if (host.empty()) host = HasIpv6() ? "::" : "0.0.0.0";
  addrinfo hints{};
  hints.ai_flags = AI_NUMERICHOST | AI_NUMERICSERV;
  addrinfo* found = nullptr;
  if (!parts || getaddrinfo(host.c_str(), Cat(parts->number).c_str(), &hints, &found) != 0) {
    return internal::Invalid(internal::Quote(address), " is not an IP address and a port");
  }
  const std::unique_ptr<addrinfo, decltype(&freeaddrinfo)> owned(found, freeaddrinfo);

  limits.streams = std::min(limits.streams, limits.connections / 2);
  auto server = std::make_unique<HttpServer>(limits, std::move(handler));
  HttpServer* self = server.get();
  PODREG_RETURN_IF_ERROR(server->workers_.Start(4));
  PODREG_RETURN_IF_ERROR(server->streams_.Start(1));
  PODREG_RETURN_IF_ERROR(
      server->heart_.Start([self](const auto& stop) { self->SendHeartbeats(stop); }));
  unsigned flags = unsigned{MHD_USE_EPOLL_INTERNAL_THREAD} | unsigned{MHD_ALLOW_SUSPEND_RESUME};
  if (found->ai_family == AF_INET6) flags |= host == "::" ? MHD_USE_DUAL_STACK : MHD_USE_IPv6;
  server->daemon_ = MHD_start_daemon(
      flags, 0, nullptr, nullptr, Callbacks::OnRequest, self,  //
      MHD_OPTION_SOCK_ADDR, found->ai_addr,                    //
      MHD_OPTION_LISTEN_BACKLOG_SIZE, unsigned{SOMAXCONN},     //
      MHD_OPTION_CONNECTION_LIMIT, static_cast<unsigned>(limits.connections + kClosingConnections),
      MHD_OPTION_CONNECTION_MEMORY_LIMIT, kMaxRequestBytes,         //
      MHD_OPTION_CONNECTION_TIMEOUT, limits.idle_seconds,           //
      MHD_OPTION_NOTIFY_CONNECTION, Callbacks::OnConnection, self,  //
      MHD_OPTION_NOTIFY_COMPLETED, Callbacks::OnCompleted, self, MHD_OPTION_END);
  if (server->daemon_ == nullptr) {
    return absl::UnavailableError(
        Cat("cannot listen for HTTP on ", address, ": ", internal::ErrnoText(errno)));
  }
  server->port_ = MHD_get_daemon_info(server->daemon_, MHD_DAEMON_INFO_BIND_PORT)->port;
  return server;
}

HttpServer::~HttpServer() {
  heart_.Stop();
  MutexLock lock(mutex_);
  stopping_ = true;
  for (const auto& [fd, connection] : connections_) {
    if (connection.call) connection.call->End();
  }
  lock.Unlock();
  if (daemon_ != nullptr) MHD_stop_daemon(daemon_);
}

void HttpServer::Drain(Duration time) {
  // It may be closed only after the daemon has stopped.
  listener_.Reset(MHD_quiesce_daemon(daemon_));
  shutdown(listener_.get(), SHUT_RDWR);
  std::vector<std::shared_ptr<HttpCall>> calls;
  MutexLock lock(mutex_);
  for (const auto& [fd, connection] : connections_) {
    if (connection.activity == Activity::kStreaming) calls.push_back(connection.call);
  }
  lock.Unlock();
  internal::LetGoGradually(calls.size(), time, [&](size_t turn) { calls[turn]->End(); });
}

void HttpServer::Work(int fd, const std::shared_ptr<HttpCall>& call,
                      std::function<HttpResponse()> later) {
  const std::string refusal = SetActivity(fd, Activity::kWorking, call);
  if (!refusal.empty()) return call->SetResponse(JsonError(MHD_HTTP_SERVICE_UNAVAILABLE, refusal));
  workers_.Add([call, later = std::move(later)] { call->SetResponse(Respond(later)); });
}

void HttpServer::ServeDue() {
  std::vector<std::pair<int, Connection>> due;
  for (auto& [fd, connection] : connections_) {
    if (!connection.is_due || !connection.is_due()) continue;
    if (connection.later) {
      due.emplace_back(fd, connection);
      connection.is_due = nullptr;
    } else {
      connection.call->Wake();
    }
  }
  // Apart, as making room for one may drop other connections.
  for (auto& [fd, connection] : due) Work(fd, connection.call, std::move(connection.later));
}

void HttpServer::SendHeartbeats(const std::stop_token& stop) {
  while (internal::Sleep(*RealClock(), kHeartbeatCheck, stop)) {
    const internal::DeferredLog log;
    const MutexLock lock(mutex_);
    ServeDue();
    const Deadline now = steady_clock::now();
    for (const auto& [fd, connection] : connections_) {
      if (connection.call) connection.call->SendHeartbeatIfDue(now, false);
    }
    for (const pollfd& gone : HungUpStreams())
      connections_.at(gone.fd).call->SendHeartbeatIfDue(now, true);
  }
}

std::vector<pollfd> HttpServer::HungUpStreams() const {
  std::vector<pollfd> streams;
  for (const auto& [fd, connection] : connections_) {
    if (connection.activity == Activity::kStreaming) streams.push_back({fd, POLLRDHUP, 0});
  }
  poll(streams.data(), streams.size(), 0);
  std::erase_if(streams, [](const pollfd& stream) { return stream.revents == 0; });
  return streams;
}

void HttpServer::Opened(int fd) {
  const unsigned timeout_ms = limits_.idle_seconds * 1000;
  setsockopt(fd, IPPROTO_TCP, TCP_USER_TIMEOUT, &timeout_ms, sizeof timeout_ms);
  setsockopt(fd, IPPROTO_TCP, TCP_NOTSENT_LOWAT, &kMaxUnsentBytes, sizeof kMaxUnsentBytes);
  const std::string host = internal::RemoteHostOf(internal::PeerOf(fd).value_or(""));
  const MutexLock lock(mutex_);
  if (connections_.size() >= limits_.connections) {
    // Refusing the newcomer would let idle and stalled clients lock out everyone else.
    const auto oldest = std::ranges::min_element(connections_, {}, [](const auto& entry) {
      return std::pair(std::max(entry.second.activity, Activity::kResponding), entry.second.since);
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
    Drop(oldest->first);
  }
  connections_[fd] = {.activity = Activity::kWaiting, .since = steady_clock::now(), .host = host};
}

void HttpServer::Drop(int fd) {
  shutdown(fd, SHUT_RDWR);
  const auto dropped = connections_.extract(fd);
  if (dropped.mapped().call) dropped.mapped().call->End();
}

size_t HttpServer::Count(Activity activity) const {
  return static_cast<size_t>(std::ranges::count(
      connections_, activity, [](const auto& entry) { return entry.second.activity; }));
}

std::string HttpServer::LimitThatStops(Activity activity, const std::string& host) const {
  const auto is_its = [&](const auto& entry) {
    return entry.second.activity >= Activity::kWorking && entry.second.host == host;
  };
  if (activity >= Activity::kWorking && !host.empty() &&
      static_cast<size_t>(std::ranges::count_if(connections_, is_its)) >= limits_.per_address) {
    return Cat(host, " is at the limit of ", limits_.per_address,
               " streams and requests for one address");
  }
  if (activity == Activity::kStreaming && Count(activity) >= limits_.streams)
    return Cat("podregd is at its limit of ", limits_.streams, " event streams");
  // With the streams' half, that leaves a connection which can make room for a probe.
  if (activity == Activity::kWorking && !workers_.empty() &&
      Count(activity) + 1 >= limits_.connections / 2) {
    return "podregd has too many requests waiting; try again";
  }
  return "";
}

std::string HttpServer::SetActivity(int fd, Activity activity, std::shared_ptr<HttpCall> call) {
  const auto found = connections_.find(fd);
  if (found == connections_.end() || stopping_) return "podregd is stopping";
  Connection& connection = found->second;
  std::string limit = LimitThatStops(activity, connection.host);
  if (!limit.empty()) {
    // A reader that replaces its stream closes one just before it opens the next.
    for (const pollfd& gone : HungUpStreams()) Drop(gone.fd);
    limit = LimitThatStops(activity, connection.host);
  }
  if (!limit.empty()) {
    ++refusals_;
    return limit;
  }
  connection = {.activity = activity,
                .since = steady_clock::now(),
                .call = std::move(call),
                .host = connection.host};
  return "";
}

}  // namespace podreg::daemon

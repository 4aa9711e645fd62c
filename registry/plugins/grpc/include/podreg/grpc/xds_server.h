// An xDS server fed by a registry, so that stock gRPC clients can dial xds:///TARGET. Their
// calls follow the target's plan.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "podreg/registry/registry.h"

namespace podreg {

// Whoever is at the source address of one stream. The server asks twice a second and before each
// response, one call at a time, so both functions must be quick.
class XdsCaller {
 public:
  struct Identity {
    // An error ends the stream, or holds it while the caller is awaited.
    absl::Status admission{};
    // Whether it may yet become known.
    bool is_awaited = false;
    // These stand in for what its bootstrap does not state. The zone counts only for a service
    // whose policy sets `zones`.
    std::string namespace_name{};
    std::string zone{};
  };

  virtual ~XdsCaller() = default;
  virtual Identity Identify() = 0;
  // While this is an error, the calls to that service fail with it.
  virtual absl::Status MayRead(const std::string& namespace_name, const std::string& service) = 0;
};

struct XdsServerOptions {
  // As gRPC takes it, or ":PORT" for every address of every family that the machine has. Port 0
  // picks a free one. There is no TLS.
  std::string address = "127.0.0.1:0";
  // Follow every service on one watch and one thread, and send nothing before the first sync. Such
  // servers can be replicas of each other: none gives a client an older view than it has, and one
  // that is stale closes its clients' connections, so that they try another.
  // Otherwise each service is followed while a client wants it, and for a client on 127.0.0.1, ::1
  // or a Unix socket also in a namespace that the registry was not opened for.
  bool follow_all = false;

  // Past it a stream ends with RESOURCE_EXHAUSTED, and a message that names the limit.
  size_t max_streams = 12'000;
  // Past a limit of names, the calls to a further one fail with such a message until there is room.
  size_t max_names_per_stream = 1000;
  // Distinct names, over all streams. A name counts once for each namespace and zone that asks for
  // it.
  size_t max_names = 20'000;
  // A larger request ends its stream.
  int max_request_bytes = 1 << 20;

  // Connections, with or without a stream, leave this many of the process's descriptors
  // (RLIMIT_NOFILE) to the rest of it, but 8 always get in. Nor are more admitted than 1,000 over
  // `max_streams`. The others get RESOURCE_EXHAUSTED, or in a crowd are closed at once. This holds
  // for addresses of the forms HOST:PORT, :PORT and unix-abstract:NAME.
  size_t reserved_descriptors = 256;
  // A stream is dropped when its client takes longer than this over one response. Until then it
  // holds that response, and no later one. Must be positive.
  Duration stall_timeout = std::chrono::seconds(30);

  // For each address but 127.0.0.1 and ::1. It may have twice as many connections as streams, and a
  // name counts once for each stream that asks for it.
  size_t max_streams_per_address = 500;
  size_t max_names_per_address = 1000;

  // Called for each stream, with its IP address, which is empty for 127.0.0.1, ::1 and a Unix
  // socket. Without it, every client may read everything.
  std::function<std::shared_ptr<XdsCaller>(const std::string& ip)> caller_at{};

  // Where the calls that clients report are counted; by default in Registry::Calls(). With neither,
  // they are asked for no reports. Streams of reports have the limits above to themselves.
  std::shared_ptr<CallSink> calls{};
};

struct XdsStats {
  size_t clients = 0;
  uint64_t responses = 0;
  // Responses that a client rejected.
  uint64_t rejections = 0;
  uint64_t refused_connections = 0;
  uint64_t refused_streams = 0;
  uint64_t refused_names = 0;
  // Connections that were closed because the registry was stale, or behind their client.
  uint64_t hand_overs = 0;
  // Load reports that were malformed or past a limit, and streams of them.
  uint64_t refused_reports = 0;
};

// Thread-safe. It keeps the registry alive, and stops when it is destroyed or assigned to. A
// moved-from one acts as if stopped.
class [[nodiscard]] XdsServer {
 public:
  // Returns once it listens.
  static absl::StatusOr<XdsServer> Start(std::shared_ptr<Registry> registry,
                                         const XdsServerOptions& options = {});

  XdsServer(XdsServer&& other) noexcept;
  XdsServer& operator=(XdsServer&& other) noexcept;
  ~XdsServer();

  int port() const;
  XdsStats stats() const;

  // Has its clients keep their counts of calls for the next replica. Final.
  void StopCounting() const;

  // Stops listening, and closes the connections one after another within `time`, so that their
  // clients move to other replicas gradually. It blocks until then. Not for a unix:PATH address.
  void Drain(Duration time) const;

  // Clients keep what they were last sent. Idempotent and final.
  void Stop() const;

 private:
  class State;
  explicit XdsServer(std::shared_ptr<State> state);

  std::shared_ptr<State> state_;
};

// A value for GRPC_XDS_BOOTSTRAP_CONFIG that points a client in `zone` at the server at `address`.
// A server that reads several namespaces takes the last for that of a bare name.
std::string XdsBootstrap(const std::string& address, const std::string& zone = "",
                         const std::string& namespace_name = "");

}  // namespace podreg

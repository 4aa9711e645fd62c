// The sockets that a server listens on.
#pragma once

#include <list>
#include <string>

#include "absl/status/statusor.h"
#include "client/base/file.h"

namespace podreg::internal {

struct Listener {
  // They do not block. A host's name has one for each of its addresses.
  std::list<Descriptor> sockets;
  int port = 0;
};

// Whether the address is "HOST:PORT", ":PORT" or "unix-abstract:NAME".
bool CanListenOn(const std::string& address);

// As in gRPC, any wildcard stands for every family that the machine has.
absl::StatusOr<Listener> Listen(const std::string& address);

}  // namespace podreg::internal

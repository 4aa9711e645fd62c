// Why podreg endpoints has nothing to show.
#pragma once

#include <string>

#include "absl/status/statusor.h"
#include "podreg/client/client.h"

namespace podreg::cli {

// A sentence, from fresh lists. An empty `port` means any. NotFound if there is no such Service or
// port. It does without the right to list Services, and then tells less.
absl::StatusOr<std::string> WhyNoEndpoints(Client& client, const std::string& space,
                                           const std::string& service, const std::string& port,
                                           const CallOptions& call);

// False too if the Service cannot be read.
bool DeclaresPorts(Client& client, const std::string& space, const std::string& service,
                   const CallOptions& call);

}  // namespace podreg::cli

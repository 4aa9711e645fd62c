// What an HTTP request asks for, read from its parameters and its headers.
#pragma once

#include <span>
#include <string>
#include <string_view>

#include "podreg/registry/target.h"
#include "registry/programs/callers/visit.h"
#include "registry/programs/daemon/http_server.h"
#include "registry/remote/protocol.h"

namespace podreg::daemon {

// Of several, the last counts.
std::string Parameter(const HttpRequest& request, const std::string& name);
absl::StatusOr<bool> Flag(const HttpRequest& request, const std::string& name);
internal::KeyNames Keys(const HttpRequest& request, const std::string& name);

// The request's target, unless the visit can get nothing of it. `name` may be empty, or have a
// filter of its own.
absl::StatusOr<Target> AllowedTarget(const HttpRequest& request, Visit& visit,
                                     std::string_view name = "");

// What a reader asks for, or InvalidArgument if that is not among what is `served`.
absl::StatusOr<internal::StreamScope> ScopeOf(const HttpRequest& request,
                                              const internal::StreamScope& served);

// It leaves out the parameters that no route reads, such as one that is meant to defeat caches.
std::string CacheKey(const HttpRequest& request);

// A page can point its own site's name at 127.0.0.1, and so read whatever is forwarded there. So a
// request from there must call podregd localhost, an IP address, or one of `names`.
absl::Status CheckHostHeader(const HttpRequest& request, std::span<const std::string> names);

}  // namespace podreg::daemon

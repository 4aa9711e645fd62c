#include "registry/programs/daemon/requests.h"

#include <arpa/inet.h>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "client/base/host_port.h"
#include "client/base/status.h"
#include "registry/dialects/dialect.h"
#include "registry/programs/common/filtered.h"

namespace podreg::daemon {
namespace {

using internal::Cat;
using internal::Invalid;

std::vector<std::string> Parameters(const HttpRequest& request, const std::string& name) {
  std::vector<std::string> values;
  for (auto [next, end] = request.query.equal_range(name); next != end; ++next) {
    values.push_back(next->second);
  }
  return values;
}

absl::StatusOr<Target> TargetOf(const HttpRequest& request, std::string_view name) {
  Filter filter;
  for (const auto& [key, value] : request.query) {
    if (key == "version" || key == "namespace") PODREG_RETURN_IF_ERROR(filter.Add(key, value));
    if (key == "meta") PODREG_RETURN_IF_ERROR(program::AddPair(key, value, filter));
  }
  return ParseNameOrTarget(name, std::move(filter));
}

}  // namespace

std::string Parameter(const HttpRequest& request, const std::string& name) {
  const auto [first, end] = request.query.equal_range(name);
  return first == end ? "" : std::prev(end)->second;
}

absl::StatusOr<bool> Flag(const HttpRequest& request, const std::string& name) {
  const std::string value = Parameter(request, name);
  if (value.empty() || value == "true" || value == "false") return value == "true";
  return Invalid(name, " takes true or false");
}

internal::KeyNames Keys(const HttpRequest& request, const std::string& name) {
  return absl::StrSplit(Parameter(request, name), ',', absl::SkipEmpty());
}

absl::StatusOr<Target> AllowedTarget(const HttpRequest& request, Visit& visit,
                                     std::string_view name) {
  PODREG_ASSIGN_OR_RETURN(Target target, TargetOf(request, name));
  const std::string& there = target.filter.namespace_name;
  PODREG_RETURN_IF_ERROR(
      there.empty() || target.service.empty()
          ? visit.MayList({&there, there.empty() ? 0U : 1U}, {internal::KeyFor(target.service)})
          : visit.MayRead(there, target.service));
  return target;
}

absl::StatusOr<internal::StreamScope> ScopeOf(const HttpRequest& request,
                                              const internal::StreamScope& served) {
  if (Parameter(request, "protocol") != internal::kStreamProtocol) {
    return Invalid("this podregd speaks only protocol=", internal::kStreamProtocol);
  }
  internal::StreamScope scope{.namespaces = Parameters(request, "namespace")};
  for (const std::string& name : scope.namespaces) {
    if (served.namespaces.front() == kAllNamespaces ||
        std::ranges::count(served.namespaces, name) > 0)
      continue;
    return Invalid("it does not serve ",
                   name == kAllNamespaces ? "all namespaces" : "namespace " + internal::Quote(name),
                   ", but only ", absl::StrJoin(served.namespaces, ", "),
                   "; start it with -n or -A");
  }
  if (std::ranges::count(scope.namespaces, kAllNamespaces) > 0) scope.namespaces.clear();
  for (const std::string& name : Parameters(request, "dialect")) {
    PODREG_ASSIGN_OR_RETURN(const Dialect dialect, internal::ParseDialect(name));
    if (std::ranges::count(served.dialects, dialect) == 0) {
      return Invalid("it does not serve the ", name, " dialect; start it with --dialect ", name);
    }
    if (std::ranges::count(scope.dialects, dialect) == 0) scope.dialects.push_back(dialect);
  }
  if (scope.dialects.empty()) return Invalid("a reader must name a dialect");
  PODREG_ASSIGN_OR_RETURN(scope.include_not_ready, Flag(request, "include_not_ready"));
  PODREG_ASSIGN_OR_RETURN(scope.include_cordoned, Flag(request, "include_cordoned"));
  if (scope.include_cordoned) return Invalid("it does not serve cordoned entries to readers");
  if (scope.include_not_ready == served.include_not_ready) return scope;
  return Invalid("it ", served.include_not_ready ? "serves" : "does not serve",
                 " pods that are not Ready; --include-not-ready must be the same for it and its "
                 "readers");
}

std::string CacheKey(const HttpRequest& request) {
  std::string key = Cat(request.path.size(), ":", request.path);
  for (const char* name : {"version", "namespace", "meta", "include_not_ready", "include_cordoned",
                           "service", "dialect", "protocol"}) {
    for (const std::string& value : Parameters(request, name)) {
      key += Cat(name, value.size(), ":", value);
    }
  }
  return key;
}

absl::Status CheckHostHeader(const HttpRequest& request, std::span<const std::string> names) {
  // Every browser sends one.
  if (!request.ip.empty() || request.host_header.empty()) return absl::OkStatus();
  const std::optional<internal::HostPort> parts = internal::SplitListenAddress(request.host_header);
  std::string host = absl::AsciiStrToLower(parts ? std::string(parts->host) : request.host_header);
  if (host.starts_with('[') && host.ends_with(']')) host = host.substr(1, host.size() - 2);
  if (host.ends_with('.')) host.pop_back();
  const auto is_it = [&](const std::string& name) { return absl::EqualsIgnoreCase(name, host); };
  in6_addr address{};
  if (host == "localhost" || host.ends_with(".localhost") || std::ranges::any_of(names, is_it) ||
      inet_pton(AF_INET, host.c_str(), &address) == 1 ||
      inet_pton(AF_INET6, host.c_str(), &address) == 1) {
    return absl::OkStatus();
  }
  return absl::PermissionDeniedError(
      Cat("on loopback, podregd is not served under the name ", internal::Quote(host),
          "; use localhost, or start it with --host-name if that name is its own"));
}

}  // namespace podreg::daemon

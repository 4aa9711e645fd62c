#include "registry/plugins/grpc/caller.h"

#include <algorithm>
#include <array>

#include "client/base/status.h"
#include "registry/plugins/grpc/resources.h"

namespace podreg::internal {
namespace {

std::string HomeOf(const Caller& caller, const NamespaceScope& scope) {
  const bool reads_several =
      scope.read.size() > 1 || (!scope.read.empty() && scope.read.front() == kAllNamespaces);
  if (!reads_several) return scope.home;
  if (!caller.namespace_name.empty()) return caller.namespace_name;
  return caller.local ? scope.home : kAllNamespaces;
}

}  // namespace

bool IsLocalPeer(std::string_view peer) {
  // Releases of gRPC differ in whether they escape the brackets.
  constexpr std::array kLocal{
      "unix:", "unix-abstract:", "ipv4:127.0.0.1:", "ipv6:[::1]:", "ipv6:%5B::1%5D:"};
  return std::ranges::any_of(
      kLocal, [&](const char* one) { return peer.find(one) != std::string_view::npos; });
}

Dialled AsDialledBy(const Caller& caller, const std::string& name, const NamespaceScope& scope,
                    bool reads_others) {
  const bool has_own =
      name.ends_with(')') && !ParseTarget(name).value_or(Target()).filter.namespace_name.empty();
  return {.name = name,
          .home = has_own ? "" : HomeOf(caller, scope),
          .may_roam = reads_others && caller.local};
}

absl::StatusOr<Target> TargetOf(const Dialled& dialled, const NamespaceScope& scope) {
  if (NamesAFault(dialled.name)) return Target();
  PODREG_ASSIGN_OR_RETURN(Target target, ParseTarget(dialled.name));
  if (dialled.home == kAllNamespaces) {
    return Invalid("several namespaces are served, and the caller's is not known; dial ",
                   Printable(target.service),
                   "(namespace=NAME), or set node.metadata.namespace in the xDS bootstrap");
  }
  std::string& wanted = target.filter.namespace_name;
  if (wanted.empty()) wanted = dialled.home;
  if (dialled.may_roam || scope.Reads(wanted)) return target;
  return Invalid("the namespace ", Quote(wanted), " is not served here; dial one that is, as in ",
                 Printable(target.service), "(namespace=NAME), or start podregd with -n or -A");
}

}  // namespace podreg::internal

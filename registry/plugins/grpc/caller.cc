#include "registry/plugins/grpc/caller.h"

#include "absl/strings/str_replace.h"
#include "client/base/status.h"
#include "podreg_xds.pb.h"

namespace podreg::internal {
namespace {

std::string HomeOf(const Caller& caller, const NamespaceScope& scope) {
  const bool reads_several =
      scope.read.size() > 1 || (!scope.read.empty() && scope.read.front() == kAllNamespaces);
  if (!reads_several) return scope.home;
  if (!caller.namespace_name.empty()) return caller.namespace_name;
  return caller.is_local() ? scope.home : kAllNamespaces;
}

}  // namespace

Caller Caller::CompletedBy(const XdsCaller::Identity& found) const {
  Caller whole = *this;
  if (namespace_name.empty()) whole.namespace_name = found.namespace_name;
  whole.zone.is_found = zone.name.empty() && !is_local();
  if (zone.name.empty()) whole.zone.name = found.zone;
  whole.is_awaited = found.is_awaited;
  return whole;
}

std::string NamespaceStatedBy(const xds::Node& node) {
  const auto& stated = node.metadata().fields();
  const auto found = stated.find("namespace");
  return found == stated.end() ? "" : found->second.string_value();
}

std::string PlainPeer(std::string_view peer) {
  const size_t scheme = peer.find("ipv");
  if (scheme == std::string_view::npos || peer.find("unix") < scheme) return "";
  // Releases of gRPC differ in whether they escape.
  return absl::StrReplaceAll(ToAbsl(peer.substr(peer.find(':', scheme) + 1)),
                             {{"%5B", "["}, {"%5D", "]"}, {"%25", "%"}});
}

Dialled AsDialledBy(const Caller& caller, const std::string& name, const NamespaceScope& scope,
                    bool reads_others) {
  const bool has_own =
      name.ends_with(')') && !ParseTarget(name).value_or(Target()).filter.namespace_name.empty();
  return {.name = name,
          .home = has_own ? "" : HomeOf(caller, scope),
          .may_roam = reads_others && caller.is_local()};
}

absl::StatusOr<Target> TargetOf(const Dialled& dialled, const NamespaceScope& scope) {
  absl::StatusOr<Target> parsed = ParseTarget(dialled.name);
  PODREG_RETURN_IF_ERROR(Annotate(parsed.status(), "cannot read the target"));
  Target target = *std::move(parsed);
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

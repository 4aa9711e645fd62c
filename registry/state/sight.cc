#include "registry/state/sight.h"

#include <algorithm>

#include "client/base/status.h"

namespace podreg::internal {

bool IsShownTo(std::string_view caller_namespace, std::string_view namespace_name,
               const Policy* policy) {
  return caller_namespace == namespace_name ||
         (policy != nullptr &&
          (policy->callers.contains(caller_namespace) || policy->callers.contains(kAllNamespaces)));
}

absl::Status NotShownTo(std::string_view caller_namespace, std::string_view namespace_name,
                        std::string_view service) {
  const std::string caller = Printable(caller_namespace);
  return absl::PermissionDeniedError(
      Cat("namespace ", caller, " may not read ", service.empty() ? "any service" : Quote(service),
          " in namespace ", Printable(namespace_name), "; a service is opened to it by adding ",
          caller, " to the annotation podreg/callers of its policy"));
}

std::string HiddenServiceHint(std::string_view caller_namespace) {
  return Cat("; a service of another namespace is shown only if its podreg/callers names ",
             Printable(caller_namespace));
}

absl::Status Sight::Check(std::span<const std::string> namespaces, std::string_view service) const {
  const auto shows = [&](const std::string& name) {
    const auto next = opened.lower_bound({name, std::string(service)});
    return name == home || name == kAllNamespaces ||
           (next != opened.end() && next->first == name &&
            (service.empty() || next->second == service));
  };
  if (namespaces.empty() || std::ranges::any_of(namespaces, shows)) return absl::OkStatus();
  return NotShownTo(home, namespaces.front(), service);
}

}  // namespace podreg::internal

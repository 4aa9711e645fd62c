// Which registry has the nodes of a target.
#pragma once

#include <memory>
#include <string>

#include "podreg/registry/registry.h"
#include "podreg/registry/target.h"

namespace podreg::internal {

// One for the namespace that the target's calls go to, or null if `registry` reads that itself.
inline absl::StatusOr<std::shared_ptr<Registry>> OtherReader(Registry& registry,
                                                             const Target& target) {
  const NamespaceScope scope = registry.Namespaces();
  const std::string& named = target.filter.namespace_name;
  const std::string& wanted = named.empty() ? scope.home : named;
  const bool unknown = named.empty() && (wanted.empty() || wanted == kAllNamespaces);
  if (unknown || scope.Reads(wanted)) return nullptr;
  return registry.OpenNamespace(wanted);
}

}  // namespace podreg::internal

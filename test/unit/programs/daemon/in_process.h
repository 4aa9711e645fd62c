// What podregd's routes are given, in a test's own process.
#pragma once

#include "registry/programs/daemon/routes.h"
#include "test/support/testing.h"

namespace podreg::test {

// `registry` must be a built-in backend's, with single_view.
inline daemon::Sources SourcesOf(const std::shared_ptr<Registry>& registry,
                                 const Lines& namespaces = {kAllNamespaces},
                                 const std::vector<Dialect>& dialects = {Dialect::kMicroMu}) {
  const auto indexed = std::dynamic_pointer_cast<internal::IndexedRegistry>(registry);
  return {.registry = indexed,
          .index = Must(indexed->StartIndex()),
          .dialects = dialects,
          .namespaces = namespaces};
}

inline std::shared_ptr<daemon::Visit> Anyone() {
  static daemon::Guard unstarted;
  return std::make_shared<daemon::Visit>(unstarted, "");
}

}  // namespace podreg::test

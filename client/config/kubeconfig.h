// The kubeconfig format.
#pragma once

#include <map>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "client/base/document.h"
#include "client/config/config.h"

namespace podreg::internal {

class Kubeconfig {
 public:
  // Adds a file. The first to define a name or the current context wins.
  absl::Status Merge(const std::string& path, std::string_view bytes);

  const std::string& current_context() const { return current_context_; }
  bool has_clusters() const { return !clusters_.empty(); }

  // The context that `options` choose. It has no server if it names neither a cluster nor a user.
  absl::StatusOr<Config> Resolve(const ClientOptions& options) const;

 private:
  struct Definition {
    std::string path;
    Document body;
  };
  using Section = std::map<std::string, Definition>;

  static absl::Status MergeSection(const std::string& path, const Document& list,
                                   std::string_view body_key, Section& section);
  static absl::StatusOr<const Definition*> Find(const Section& section, std::string_view what,
                                                const std::string& name);

  Section clusters_;
  Section users_;
  Section contexts_;
  std::string current_context_;
};

}  // namespace podreg::internal

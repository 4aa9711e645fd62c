// Views of the entries on pods.
#pragma once

#include <memory>
#include <string_view>
#include <vector>

#include "client/scope.h"
#include "registry/read/indexed_registry.h"
#include "registry/sources/own_pod.h"
#include "registry/sources/pod_access.h"

namespace podreg::internal {

class PodViews final : public ViewSource {
 public:
  PodViews(std::shared_ptr<PodAccess> pods, RegistryOptions options)
      : ViewSource(
            ScopeOf(options.namespaces, options.client ? FindOwnPod(options).namespace_name : ""),
            options.namespaces.empty() ? "in memory" : DescribeNamespaces(options.namespaces),
            std::max<size_t>(options.namespaces.size(), 1) * options.dialects.size(),
            pods->Services()),
        pods_(std::move(pods)),
        options_(std::move(options)) {}

  absl::StatusOr<Feeds> Feed(Index& index, const std::string& service) override;
  absl::Status CheckName(std::string_view name) const override {
    return CheckNameInAny(options_.dialects, name);
  }
  void EndIdle() override;

  // As Registry::Explain. `views` must be the table of this source.
  absl::StatusOr<std::vector<Explanation>> Explain(std::string_view name, ViewTable& views);

 private:
  // Every pod in every dialect, whatever its labels.
  EntryQuery Everything(std::string_view name) const;
  absl::Status AddFeeds(const EntryQuery& query, Index& index, Feeds& feeds);
  absl::StatusOr<std::shared_ptr<View>> Survey(const std::shared_ptr<Counters>& counters);

  const std::shared_ptr<PodAccess> pods_;
  const RegistryOptions options_;

  Mutex mutex_;
  // Of everything, for as long as explanations are asked for.
  std::shared_ptr<View> survey_ ABSL_GUARDED_BY(mutex_);
  Deadline survey_expiry_ ABSL_GUARDED_BY(mutex_){};
};

}  // namespace podreg::internal

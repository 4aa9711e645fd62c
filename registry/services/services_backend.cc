#include "registry/services/services_backend.h"

#include <algorithm>
#include <map>

#include "absl/strings/str_replace.h"
#include "client/base/fork.h"
#include "client/base/status.h"
#include "client/scope.h"
#include "registry/services/slice_map.h"
#include "registry/sources/api_server_pods.h"
#include "registry/sources/own_pod.h"
#include "watcher/cache/pool.h"

namespace podreg::internal {
namespace {

// The client's advice names the manifest that grants the rights on pods.
absl::Status WithOurManifest(const absl::Status& status) {
  if (!absl::IsPermissionDenied(status)) return status;
  return absl::PermissionDeniedError(
      absl::StrReplaceAll(status.message(), {{"deploy/rbac.yaml", "deploy/services-rbac.yaml"}}));
}

// One for each host and pod, from its entry that is nearest to being live.
std::vector<Explanation> ExplainEndpoints(const std::vector<StatePtr>& states,
                                          const Liveness& liveness) {
  std::vector<Explanation> all;
  for (const StatePtr& state : states) {
    std::map<std::pair<std::string_view, std::string>, Explanation> by_endpoint;
    ForEachEntry(*state, [&](const EntryPtr& entry) {
      const std::string host =
          entry->nodes.empty() ? "" : Claim{entry, entry->nodes.data()}.ToNode().host();
      const bool live = liveness.Admits(*entry);
      const char* unready = live ? "counts, though it is not ready" : "is not ready";
      const std::string reason =
          entry->faults ? entry->faults->stopped
                        : Cat("the endpoint ", host, " ", entry->ready ? "is ready" : unready);
      Explanation& best = by_endpoint[{entry->pod(), host.empty() ? reason : host}];
      if (best.live) return;
      best = {state->name, state->namespace_name, std::string(entry->pod()), "services", live,
              reason};
    });
    for (auto& [endpoint, explanation] : by_endpoint) all.push_back(std::move(explanation));
  }
  std::ranges::sort(all, {}, [](const Explanation& one) {
    return std::tie(one.namespace_name, one.pod, one.service, one.reason);
  });
  return all;
}

class SliceViews final : public ViewSource {
 public:
  // `options` must have been through SetUpClient.
  explicit SliceViews(RegistryOptions options)
      : ViewSource(ScopeOf(options.namespaces, FindOwnPod(options).namespace_name),
                   DescribeNamespaces(options.namespaces), options.namespaces.size(),
                   MakeApiServerServices(options)),
        options_(std::move(options)) {}

  absl::StatusOr<Feeds> Feed(Index& index, const std::string& service) override {
    Feeds feeds;
    for (const std::string& name : options_.namespaces) {
      PODREG_ASSIGN_OR_RETURN(const std::shared_ptr<SliceStore> store,
                              AcquireInformer<DecodedSlice>(
                                  options_.client, SlicesOf(name, service), NewSliceDecoder()));
      const auto apply = [map = std::make_shared<SliceMap>(index, options_.connection.clock)](
                             auto changes, ChangeCause cause) { map->Apply(changes, cause); };
      feeds.push_back(FeedFromStore(store, index, apply, WithOurManifest));
    }
    return feeds;
  }

  absl::Status CheckName(std::string_view name) const override { return CheckServiceName(name); }

 private:
  const RegistryOptions options_;
};

class ServicesRegistry final : public IndexedRegistry {
 public:
  explicit ServicesRegistry(const RegistryOptions& options)
      : IndexedRegistry(std::make_shared<SliceViews>(options), options, OpenServices) {}

  absl::Status Register(const Service& service) override { return Refuse("register", service); }
  absl::Status Deregister(const Service& service) override { return Refuse("deregister", service); }

  absl::StatusOr<std::vector<Explanation>> Explain(std::string_view name) override {
    PODREG_ASSIGN_OR_RETURN(const auto index, views_.Open(std::string(name), {}));
    return ExplainEndpoints(index->States(name), index->liveness());
  }

 private:
  static absl::Status Refuse(std::string_view verb, const Service& service) {
    return absl::UnimplementedError(
        Cat("cannot ", verb, " ", Quote(service.name), R"(: the "services" backend is read-only; )",
            R"(change which pods the Service selects, or use the "kubernetes" backend)"));
  }
};

}  // namespace

absl::StatusOr<std::shared_ptr<IndexedRegistry>> OpenServices(RegistryOptions options) {
  PODREG_RETURN_IF_ERROR(CheckOptions(options));
  if (!options.daemon.empty()) {
    return Invalid(R"(the "services" backend reads from the API server, and takes no daemon; )",
                   "give --backend services to podregd, and read from it with the default backend");
  }
  PODREG_RETURN_IF_ERROR(SetUpClient(options));
  return MakeForkSafe<ServicesRegistry>(options);
}

}  // namespace podreg::internal

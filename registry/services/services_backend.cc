#include "registry/services/services_backend.h"

#include <algorithm>
#include <list>

#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "client/base/fork.h"
#include "client/base/status.h"
#include "client/scope.h"
#include "registry/read/reader.h"
#include "registry/services/slice_map.h"
#include "watcher/cache/health_parts.h"

namespace podreg::internal {
namespace {

// The client's advice names the manifest that grants the rights on pods.
absl::Status WithOurManifest(const absl::Status& status) {
  if (!absl::IsPermissionDenied(status)) return status;
  return absl::PermissionDeniedError(
      absl::StrReplaceAll(status.message(), {{"deploy/rbac.yaml", "deploy/services-rbac.yaml"}}));
}

class SliceView final : public View {
 public:
  explicit SliceView(std::shared_ptr<Counters> counters) : counters_(std::move(counters)) {}
  // What it showed is no longer followed.
  ~SliceView() override { ++counters_->revision; }

  absl::Status Add(const RegistryOptions& options, const Query& query) {
    PODREG_ASSIGN_OR_RETURN(auto store, AcquireInformer(options.client, query, SliceTransform()));
    maps_.emplace_back(std::move(store),
                       SliceMap::Settings{.include_not_ready = options.include_not_ready,
                                          .index = &index(),
                                          .counters = counters_,
                                          .clock = options.connection.clock});
    return absl::OkStatus();
  }

  absl::Status WaitForSync(const CallOptions& call) const override {
    if (synced_) return absl::OkStatus();
    for (const SliceMap& map : maps_)
      PODREG_RETURN_IF_ERROR(WithOurManifest(AsServerFault(map.store().WaitForSync(call))));
    synced_ = true;
    return absl::OkStatus();
  }

  HealthReport health() const override {
    HealthReport whole;
    for (const SliceMap& map : maps_) MergeHealth(map.health(), whole);
    whole.last_error = WithOurManifest(whole.last_error);
    return whole;
  }

  std::vector<Explanation> Explain(std::string_view service) const {
    std::vector<Explanation> all;
    for (const SliceMap& map : maps_) map.Explain(service, all);
    std::ranges::sort(all, {}, [](const Explanation& one) {
      return std::tie(one.namespace_name, one.pod, one.service, one.reason);
    });
    return all;
  }

 private:
  const std::shared_ptr<Counters> counters_;
  std::list<SliceMap> maps_;
  mutable std::atomic<bool> synced_ = false;
};

class SliceViews final : public ViewSource {
 public:
  // `options` must have a client, and its namespaces spelled out.
  explicit SliceViews(RegistryOptions options) : options_(std::move(options)) {}

  absl::StatusOr<std::shared_ptr<View>> Open(const std::string& service,
                                             const std::shared_ptr<Counters>& counters) override {
    auto view = std::make_shared<SliceView>(counters);
    for (const std::string& name : options_.namespaces)
      PODREG_RETURN_IF_ERROR(view->Add(options_, SlicesOf(name, service)));
    return view;
  }

  absl::Status CheckName(std::string_view name) const override { return CheckServiceName(name); }

  std::string DescribeScope() const override {
    if (options_.namespaces.front() == kAllNamespaces) return "in any namespace";
    return Cat("in namespace ", absl::StrJoin(options_.namespaces, " or "));
  }

  size_t WatchesPerView() const override { return options_.namespaces.size(); }

 private:
  const RegistryOptions options_;
};

class ServicesRegistry final : public Reader {
 public:
  explicit ServicesRegistry(const RegistryOptions& options)
      : Reader(std::make_shared<SliceViews>(options), options) {}

  absl::Status Register(const Service& service) override { return Refuse("register", service); }
  absl::Status Deregister(const Service& service) override { return Refuse("deregister", service); }

  absl::StatusOr<std::vector<Explanation>> Explain(std::string_view name) override {
    PODREG_ASSIGN_OR_RETURN(const std::shared_ptr<View> view, views_.Hold(std::string(name), {}));
    return static_cast<const SliceView&>(*view).Explain(name);
  }

 private:
  static absl::Status Refuse(std::string_view verb, const Service& service) {
    return absl::UnimplementedError(
        Cat("cannot ", verb, " ", Quote(service.name), R"(: the "services" backend is read-only; )",
            R"(change which pods the Service selects, or use the "kubernetes" backend)"));
  }
};

}  // namespace

absl::StatusOr<std::shared_ptr<Registry>> OpenServices(RegistryOptions options) {
  PODREG_RETURN_IF_ERROR(CheckOptions(options));
  if (!options.daemon.empty()) {
    return Invalid(R"(the "services" backend reads from the API server, and takes no daemon; )",
                   "give --backend services to podregd, and read from it with the default backend");
  }
  if (!options.client) {
    PODREG_ASSIGN_OR_RETURN(options.client, Connect(options.connection));
  }
  options.connection = options.client->options();
  options.namespaces = ScopedNamespaces(*options.client, options.namespaces);
  for (const std::string& name : options.namespaces) {
    if (name != kAllNamespaces) PODREG_RETURN_IF_ERROR(CheckName("namespace", name));
  }
  return MakeForkSafe<ServicesRegistry>(options);
}

}  // namespace podreg::internal

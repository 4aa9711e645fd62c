#include "podreg/workflow/policy.h"

#include <workflow/WFGlobal.h>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/ascii.h"
#include "client/base/status.h"
#include "registry/plugins/workflow/router.h"

namespace podreg {
namespace internal {
namespace {

// A task keeps a bare pointer to its policy, and Workflow cannot tell when the last is gone. So one
// policy, which is never destroyed, serves every host. Hosts are in lower case.
class SharedPolicy final : public WFNSPolicy {
 public:
  static SharedPolicy& Get() {
    static auto* const policy = new SharedPolicy;
    return *policy;
  }

  bool Add(const std::string& host, const std::shared_ptr<Upstream>& upstream) {
    const MutexLock lock(mutex_);
    if (upstreams_.contains(host) || Names().add_policy(host.c_str(), this) != 0) return false;
    upstreams_.emplace(host, upstream);
    return true;
  }

  std::shared_ptr<Upstream> Remove(const std::string& host) {
    const MutexLock lock(mutex_);
    if (Names().get_policy(host.c_str()) == this) Names().del_policy(host.c_str());
    std::shared_ptr<Upstream> upstream = std::move(upstreams_.at(host));
    upstreams_.erase(host);
    return upstream;
  }

  WFRouterTask* create_router_task(const WFNSParams* params, router_callback_t callback) override {
    std::shared_ptr<Upstream> upstream = UpstreamOf(*params->tracing);
    if (!upstream) upstream = Find(absl::AsciiStrToLower(params->uri.host));
    return NewRouterTask(*params, std::move(upstream), std::move(callback));
  }

  void failed(RouteManager::RouteResult* result, WFNSTracing* tracing,
              CommTarget* target) override {
    // A route without a target means that the caller's own connection limit was reached.
    EndFailedAttempt(*tracing, /*blame_node=*/target != nullptr || !result->request_object);
    WFNSPolicy::failed(result, tracing, target);
  }

 private:
  static WFNameService& Names() { return *WFGlobal::get_name_service(); }

  // Null if the host was removed just after the task had looked up its policy.
  std::shared_ptr<Upstream> Find(const std::string& host) {
    const MutexLock lock(mutex_);
    const auto found = upstreams_.find(host);
    return found != upstreams_.end() ? found->second : nullptr;
  }

  Mutex mutex_;
  absl::flat_hash_map<std::string, std::shared_ptr<Upstream>> upstreams_ ABSL_GUARDED_BY(mutex_);
};

bool IsUrlHost(const std::string& host) {
  ParsedURI uri;
  return URIParser::parse(Cat("http://", host, "/"), uri) == 0 && uri.host != nullptr &&
         uri.host == host;
}

}  // namespace
}  // namespace internal

absl::StatusOr<WorkflowPolicy> WorkflowPolicy::Add(const std::shared_ptr<Registry>& registry,
                                                   std::string_view target,
                                                   const WorkflowPolicyOptions& options) {
  using internal::Quote;
  using internal::Upstream;
  const std::string host = options.host.empty() ? std::string(target) : options.host;
  if (!internal::IsUrlHost(host)) {
    return internal::Invalid(Quote(host), " cannot be a URL's host; set the option \"host\"");
  }
  PODREG_ASSIGN_OR_RETURN(auto upstream, Upstream::Open(registry, target, options));
  std::string key = absl::AsciiStrToLower(host);
  if (!internal::SharedPolicy::Get().Add(key, upstream)) {
    Upstream::Release(std::move(upstream));
    return absl::AlreadyExistsError(
        internal::Cat("Workflow has a policy for the host ", Quote(host), "; choose another"));
  }
  WorkflowPolicy policy;
  policy.host_ = std::move(key);
  return policy;
}

WorkflowPolicy::WorkflowPolicy(WorkflowPolicy&& other) noexcept
    : host_(std::exchange(other.host_, {})) {}

WorkflowPolicy& WorkflowPolicy::operator=(WorkflowPolicy&& other) noexcept {
  WorkflowPolicy taken(std::move(other));
  host_.swap(taken.host_);
  return *this;
}

WorkflowPolicy::~WorkflowPolicy() {
  if (!host_.empty()) internal::Upstream::Release(internal::SharedPolicy::Get().Remove(host_));
}

}  // namespace podreg

#include "registry/plugins/workflow/router.h"

#include <workflow/WFDnsResolver.h>
#include <workflow/WFGlobal.h>
#include <workflow/WFTaskError.h>

#include "absl/strings/match.h"
#include "client/base/host_port.h"
#include "client/base/strings.h"
#include "registry/plugins/workflow/redirects.h"

namespace podreg::internal {
namespace {

// What a task keeps in its WFNSTracing, from its first pick until it ends or is redirected.
struct Attempts {
  // First, so that the choice is never the last owner of the registry.
  std::shared_ptr<Upstream> upstream;
  const SeriesWork* series;
  std::shared_ptr<Redirects> redirects;
  std::vector<Node> tried{};
  std::optional<Choice> choice{};
};

// Workflow clears the deleter once it has run it, but not the data.
Attempts* AttemptsOf(const WFNSTracing& tracing) {
  return tracing.deleter != nullptr ? static_cast<Attempts*>(tracing.data) : nullptr;
}

// WFNSPolicy::success would be the wrong place: it runs for each step of a Redis or MySQL
// handshake, and not at all for a redirect.
void EndAttempts(void* data) {
  const std::unique_ptr<Attempts> attempts(static_cast<Attempts*>(data));
  if (const std::optional<Choice>& choice = attempts->choice)
    attempts->redirects->HasServerError() ? choice->ReportError() : choice->ReportSuccess();
  attempts->redirects->StayOnNode();
}

// Workflow deletes a cancelled series' next task without running its deleter.
void ForgetIfCancelled(WFNSTracing& tracing) {
  const Attempts* attempts = AttemptsOf(tracing);
  if (attempts == nullptr || !attempts->series->is_canceled()) return;
  tracing = {};
  delete attempts;
}

std::string HashKey(const ParsedURI& uri) {
  if (uri.fragment != nullptr) return uri.fragment;
  const char* path = uri.path != nullptr ? uri.path : "/";
  return uri.query != nullptr ? Cat(path, "?", uri.query) : path;
}

// Writes a node's address into the task's URI, and leaves the rest to Workflow's resolver.
class RouterTask final : public WFResolverTask {
 public:
  RouterTask(const WFNSParams& params, const WFGlobalSettings& settings,
             std::shared_ptr<Upstream> upstream, router_callback_t on_routed)
      : WFResolverTask(&params, settings.dns_ttl_default, settings.dns_ttl_min,
                       upstream ? &upstream->endpoint_params() : &settings.endpoint_params,
                       [this](WFRouterTask* /*task*/) { Finish(); }),
        upstream_(std::move(upstream)),
        on_routed_(std::move(on_routed)) {}

 private:
  enum class Step { kStart, kAwaitSync, kPick, kResolve };

  // It runs again after the wait for the first sync, and after a wait for DNS.
  void dispatch() override {
    WFTimerTask* timer = step_ == Step::kStart && upstream_ ? upstream_->NewSyncTimer() : nullptr;
    if (timer != nullptr) {
      step_ = Step::kAwaitSync;
      series_of(this)->push_front(this);
      series_of(this)->push_front(timer);
      subtask_done();
    } else if (step_ == Step::kResolve || PickNode()) {
      step_ = Step::kResolve;
      WFResolverTask::dispatch();
    } else {
      state = WFT_STATE_TASK_ERROR;
      error = WFT_ERR_UPSTREAM_UNAVAILABLE;
      subtask_done();
    }
  }

  SubTask* done() override {
    if (step_ != Step::kAwaitSync) return WFResolverTask::done();
    step_ = Step::kPick;
    return series_of(this)->pop();
  }

  bool PickNode() {
    if (!upstream_) return false;
    if (ns_params_.fixed_conn) {
      upstream_->Report(
          "a task that must keep one connection, as in a WFMySQLConnection, cannot follow a "
          "service; pick a node with a Selector, and connect to that");
      return false;
    }
    WFNSTracing& tracing = *ns_params_.tracing;
    if (AttemptsOf(tracing) == nullptr) {
      to_attach_ = std::make_shared<Redirects>(ns_params_);
      tracing.data =
          new Attempts{.upstream = upstream_, .series = series_of(this), .redirects = to_attach_};
      tracing.deleter = EndAttempts;
    }
    Attempts& attempts = *AttemptsOf(tracing);
    ParsedURI& uri = ns_params_.uri;
    const std::string key = HashKey(uri);
    std::optional<Choice> choice = upstream_->Pick({.key = key, .tried = attempts.tried});
    const std::optional<HostPort> address =
        choice ? SplitAddress(choice->node().address) : std::nullopt;
    if (!address || !SetPart(uri.host, address->host) || !SetPart(uri.port, address->port)) {
      return false;
    }
    attempts.choice = std::move(choice);
    attempts.redirects->NoteNode();
    return true;
  }

  void Finish() {
    ParsedURI& uri = ns_params_.uri;
    if (step_ == Step::kResolve && uri.scheme != nullptr &&
        absl::StartsWithIgnoreCase(uri.scheme, "http")) {
      // Workflow pastes the host into a relative redirect's URL as it is.
      if (absl::StrContains(uri.host, ':')) SetPart(uri.host, Cat("[", uri.host, "]"));
      if (to_attach_) series_of(this)->push_front(Redirects::NewAttachment(std::move(to_attach_)));
    }
    ForgetIfCancelled(*ns_params_.tracing);
    on_routed_(this);
  }

  const std::shared_ptr<Upstream> upstream_;
  const router_callback_t on_routed_;
  Step step_ = Step::kStart;
  // Set by a task's first attempt.
  std::shared_ptr<Redirects> to_attach_;
};

}  // namespace

std::shared_ptr<Upstream> UpstreamOf(const WFNSTracing& tracing) {
  const Attempts* attempts = AttemptsOf(tracing);
  return attempts != nullptr ? attempts->upstream : nullptr;
}

WFRouterTask* NewRouterTask(const WFNSParams& params, std::shared_ptr<Upstream> upstream,
                            router_callback_t callback) {
  return new RouterTask(params, *WFGlobal::get_global_settings(), std::move(upstream),
                        std::move(callback));
}

void EndFailedAttempt(WFNSTracing& tracing, bool blame_node) {
  Attempts* attempts = AttemptsOf(tracing);
  if (attempts == nullptr) return;
  if (const std::optional<Choice> choice = std::exchange(attempts->choice, std::nullopt)) {
    if (blame_node) choice->ReportFailure();
    attempts->tried.push_back(choice->node());
  }
  ForgetIfCancelled(tracing);
}

}  // namespace podreg::internal

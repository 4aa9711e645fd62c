#include "registry/plugins/workflow/upstream.h"

#include <workflow/WFGlobal.h>
#include <workflow/WFTaskFactory.h>

#include <algorithm>

#include "client/base/host_port.h"
#include "client/base/status.h"
#include "podreg/registry/follow.h"
#include "podreg/registry/target.h"

namespace podreg::internal {
namespace {

// Workflow takes a host that starts with '/' for a local socket, which no record may name.
bool CanBeDialed(const Node& node) {
  const std::optional<HostPort> address = SplitAddress(node.address);
  return address && !address->host.empty() && !address->host.starts_with('/');
}

}  // namespace

Upstream::Upstream(std::string_view target, const Selector& selector,
                   const WorkflowPolicyOptions& options)
    : target_(target),
      selector_(selector),
      sync_timeout_(options.sync_timeout),
      endpoint_params_(options.endpoint_params != nullptr
                           ? *options.endpoint_params
                           : WFGlobal::get_global_settings()->endpoint_params),
      timer_name_(Cat("podreg:", reinterpret_cast<uintptr_t>(this))) {}

absl::StatusOr<std::shared_ptr<Upstream>> Upstream::Open(const std::shared_ptr<Registry>& registry,
                                                         std::string_view target,
                                                         const WorkflowPolicyOptions& options) {
  if (options.sync_timeout < Duration::zero()) return Invalid("sync_timeout cannot be negative");
  PODREG_ASSIGN_OR_RETURN(const Target parsed,
                          ParseTarget(target, {.namespace_name = options.selector.namespace_name}));
  PODREG_ASSIGN_OR_RETURN(const Selector selector,
                          Selector::Create(registry, target, options.selector));
  std::unique_ptr<Upstream> upstream(new Upstream(target, selector, options));
  const auto on_change = [self = upstream.get()] { self->OnChange(); };
  PODREG_ASSIGN_OR_RETURN(upstream->following_, FollowTarget(registry, parsed, on_change));
  return std::shared_ptr<Upstream>(upstream.release(), Destroy);
}

void Upstream::Release(std::shared_ptr<Upstream> upstream) {
  upstream->may_wait_ = std::this_thread::get_id();
  upstream.reset();
}

void Upstream::Destroy(Upstream* upstream) {
  if (upstream->may_wait_ != std::this_thread::get_id()) {
    try {
      std::thread([upstream] { delete upstream; }).detach();
      return;
    } catch (const std::system_error&) {
      Log(LogLevel::kWarning, "no thread could be started, so a task waited for a watch to end");
    }
  }
  delete upstream;
}

void Upstream::OnChange() {
  const MutexLock lock(mutex_);
  reported_.clear();
  if (!synced_.exchange(true)) WFTaskFactory::cancel_by_name(timer_name_);
}

WFTimerTask* Upstream::NewSyncTimer() {
  if (synced_) return nullptr;
  const MutexLock lock(mutex_);
  if (synced_) return nullptr;
  const auto seconds = std::chrono::floor<std::chrono::seconds>(sync_timeout_);
  const std::chrono::nanoseconds rest = sync_timeout_ - seconds;
  return WFTaskFactory::create_timer_task(timer_name_, seconds.count(), rest.count(), nullptr);
}

std::optional<Choice> Upstream::Pick(PickOptions pick) {
  // A backend of the user's own may ignore a deadline, so it is not asked before it has synced.
  if (!synced_) {
    const absl::Status cause = following_.health().last_error;
    Report(Cat("the first sync is not done", cause.ok() ? "" : ": ", ToStd(cause.message())));
    return std::nullopt;
  }
  pick.call.deadline = Deadline();
  while (true) {
    absl::StatusOr<Choice> choice = selector_.PickWith(pick);
    if (!choice.ok()) {
      Report(ToStd(choice.status().message()));
      return std::nullopt;
    }
    const Node& node = choice->node();
    if (CanBeDialed(node)) return *std::move(choice);
    Report(
        Cat("the address ", Quote(node.address), " is not a host and a port, so it is left out"));
    choice->ReportFailure();
    const auto same = [&](const Node& one) {
      return one.id == node.id && one.address == node.address;
    };
    if (std::ranges::none_of(pick.tried, same)) {
      pick.tried.push_back(node);
    } else if (std::erase_if(pick.tried, CanBeDialed) == 0) {
      // Every node has been tried, and none of them is worth another try.
      return std::nullopt;
    }
  }
}

void Upstream::Report(std::string_view problem) {
  {
    const MutexLock lock(mutex_);
    if (!reported_.emplace(problem).second) return;
  }
  Log(LogLevel::kWarning, Cat("routing tasks to ", Quote(target_), ": ", problem));
}

}  // namespace podreg::internal

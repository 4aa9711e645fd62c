#include "podreg/watcher/deployments.h"

#include "client/base/fork.h"
#include "client/base/json.h"
#include "client/base/status.h"
#include "client/base/worker.h"
#include "client/scope.h"
#include "watcher/cache/pool.h"
#include "watcher/delivery/progress.h"
#include "watcher/delivery/store_feed.h"

namespace podreg {

using internal::Cat;
using internal::ObjectChange;
using internal::Store;

struct DeploymentCache::State {
  std::shared_ptr<Store> store;
  std::string namespace_name;
  internal::Worker relister;

  bool all_namespaces() const { return namespace_name == kAllNamespaces; }

  internal::ObjectKey KeyFor(std::string_view name) const {
    const size_t slash = name.find('/');
    if (!all_namespaces() || slash == std::string_view::npos) return {namespace_name, name};
    return {name.substr(0, slash), name.substr(slash + 1)};
  }

  bool IsNamed(const Object& object, std::string_view name) const {
    return KeyFor(name) == internal::ObjectKey(object.namespace_name(), object.name());
  }

  Deployment Read(const Object& object) const {
    return {.name = all_namespaces() ? Cat(object.namespace_name(), "/", object.name())
                                     : std::string(object.name()),
            .replicas = object.replicas(),
            .ready_replicas = object.ready_replicas()};
  }

  std::string Describe(std::string_view name) const {
    return Cat("deployment ", internal::Quote(name),
               all_namespaces() ? "" : " in namespace " + namespace_name);
  }
};

absl::StatusOr<DeploymentCache> DeploymentCache::Open(const std::shared_ptr<Client>& client,
                                                      const DeploymentCacheOptions& options) {
  const Query query{.resource = Resource::Deployments(), .namespace_name = options.namespace_name};
  PODREG_ASSIGN_OR_RETURN(const auto informer, internal::AcquireInformer(client, query));
  PODREG_RETURN_IF_ERROR(informer->health().WaitForSync(options.call));
  auto state = internal::MakeForkSafe<State>();
  state->store = informer;
  state->namespace_name = internal::Scoped(*client, query).namespace_name;
  if (options.relist_period > Duration::zero()) {
    PODREG_RETURN_IF_ERROR(
        state->relister.Start([informer, clock = client->options().clock,
                               period = options.relist_period](const std::stop_token& stop) {
          while (internal::Sleep(*clock, period, stop)) informer->RequestRelist();
        }));
  }
  return DeploymentCache(std::move(state));
}

absl::StatusOr<Deployment> DeploymentCache::Get(std::string_view name) const {
  const ObjectPtr object = state_->store->Find(state_->KeyFor(name));
  if (!object) return absl::NotFoundError(Cat("there is no ", state_->Describe(name)));
  return state_->Read(*object);
}

std::vector<Deployment> DeploymentCache::List() const {
  std::vector<Deployment> all;
  for (const ObjectPtr& object : state_->store->List()) all.push_back(state_->Read(*object));
  return all;
}

std::string DeploymentCache::ToJson() const {
  internal::JsonWriter out;
  out.BeginObject();
  for (const Deployment& deployment : List())
    out.Key(deployment.name).Int(deployment.ready_replicas);
  return out.EndObject().str();
}

absl::StatusOr<Subscription> DeploymentCache::Watch(
    std::string_view name, std::function<void(const DeploymentEvent&)> callback) const {
  if (!callback) return internal::Invalid("the callback is empty");
  using Type = DeploymentEvent::Type;
  internal::StoreFeedOptions feed{.sources = {state_->store}};
  feed.filter = [state = state_, name = std::string(name)](const Object& object) {
    return name.empty() || state->IsNamed(object, name);
  };
  feed.on_change = [state = state_, callback = std::move(callback)](size_t /*source*/,
                                                                    const ObjectChange& change) {
    const Deployment now = state->Read(*change.object());
    if (!change.before || !change.after) {
      callback({.type = change.after ? Type::kAdded : Type::kDeleted, .deployment = now});
    } else if (now != state->Read(*change.before)) {
      callback({.type = Type::kModified, .deployment = now});
    }
  };
  return internal::SubscribeToStores(std::move(feed));
}

absl::Status DeploymentCache::WaitForReady(std::string_view name, int replicas, Deadline deadline,
                                           const std::stop_token& stop) const {
  internal::Progress ready;
  const auto look = [&](std::span<const ObjectChange> changes, internal::ChangeCause /*cause*/) {
    for (const auto& [before, after] : changes) {
      if (after && state_->IsNamed(*after, name) && after->ready_replicas() >= replicas)
        ready.Synced();
    }
  };
  // The present state and the changes after it come through one listener, so none slips between.
  const Store::Attachment attachment(state_->store, {.on_changes = look});
  const std::stop_callback cancel(stop, [&] { ready.End(absl::CancelledError("cancelled")); });
  absl::Status waited = ready.WaitForSync(deadline);
  if (!absl::IsDeadlineExceeded(waited)) return waited;
  const absl::StatusOr<Deployment> last = Get(name);
  const HealthReport report = health();
  return absl::DeadlineExceededError(
      Cat("timed out waiting for ", state_->Describe(name), ": ",
          last.ok() ? Cat(last->ready_replicas, " of ", replicas, " replicas are ready")
                    : "it does not exist",
          report.synced() ? "" : Cat("; the view is stale: ", report.last_error.message())));
}

HealthReport DeploymentCache::health() const { return state_->store->health().report(); }

MemoryDeploymentCache::MemoryDeploymentCache() : DeploymentCache(internal::MakeForkSafe<State>()) {
  state_->namespace_name = "default";
  state_->store = std::make_shared<Store>();
  state_->store->Replace({});
}

void MemoryDeploymentCache::Set(const Deployment& deployment) const {
  state_->store->Put(
      std::make_shared<const Object>(ObjectFields{.namespace_name = state_->namespace_name,
                                                  .name = deployment.name,
                                                  .replicas = deployment.replicas,
                                                  .ready_replicas = deployment.ready_replicas}));
}

void MemoryDeploymentCache::Remove(std::string_view name) const {
  state_->store->Remove(state_->KeyFor(name));
}

}  // namespace podreg

#include "registry/policy/book.h"

#include "client/base/status.h"
#include "client/scope.h"

namespace podreg::internal {

absl::StatusOr<std::shared_ptr<PolicyBook>> PolicyBook::Open(ServiceAccess& services) {
  PODREG_ASSIGN_OR_RETURN(const ServiceAccess::Stores stores, services.AcquireStores(DecodeHolder));
  auto book = std::make_shared<PolicyBook>();
  MutexLock lock(book->mutex_);
  for (const auto& [scope, store] : stores)
    book->sections_.emplace(scope, Section{book->health_.Add(), store->position()});
  lock.Unlock();
  for (const auto& [scope, store] : stores) {
    book->attachments_.emplace_back(
        store, HolderStore::Listener{
                   .on_changes = [self = book.get(), name = scope](
                                     auto changes,
                                     ChangeCause /*cause*/) { self->OnChanges(name, changes); },
                   .on_health = std::bind_front(&PolicyBook::OnHealth, book.get(), scope)});
  }
  return book;
}

std::shared_ptr<void> PolicyBook::Serve(Index& index, bool waits) {
  const MutexLock publishing(publish_mutex_);
  MutexLock lock(mutex_);
  for (const auto& [scope, section] : sections_) index.positions().Add(section.position);
  lock.Unlock();
  const size_t source =
      index.AddSource(waits ? HealthReport::State::kStarting : HealthReport::State::kSynced);
  const auto served = served_.insert(served_.end(), {index, source, waits});
  index.SetPolicySource(std::bind_front(&PolicyBook::Find, this));
  index.Restamp("");
  Report(health_.report(), *served);
  return {nullptr, [self = shared_from_this(), served](void* /*none*/) {
            const MutexLock leaving(self->publish_mutex_);
            served->index.SetPolicySource(nullptr);
            self->served_.erase(served);
          }};
}

PolicyPtr PolicyBook::Find(std::string_view namespace_name, std::string_view name) const {
  const MutexLock lock(mutex_);
  auto own = sections_.find(namespace_name);
  if (own == sections_.end()) own = sections_.find(kAllNamespaces);
  if (own == sections_.end()) return nullptr;
  const Section& section = own->second;
  const auto found = section.policies.find(ServiceKey(namespace_name, name));
  return found != section.policies.end() ? found->second : section.fallback;
}

std::map<PolicyBook::ServiceKey, PolicyPtr> PolicyBook::In(
    const std::string& namespace_name) const {
  const MutexLock lock(mutex_);
  const bool all = namespace_name == kAllNamespaces;
  std::map<ServiceKey, PolicyPtr> found;
  for (const auto& [scope, section] : sections_) {
    for (auto next = section.policies.lower_bound({all ? "" : namespace_name, ""});
         next != section.policies.end() && (all || next->first.first == namespace_name); ++next) {
      found.insert(*next);
    }
  }
  return found;
}

void PolicyBook::OnChanges(const std::string& scope, std::span<const HolderStore::Change> changes) {
  const MutexLock publishing(publish_mutex_);
  MutexLock lock(mutex_);
  Section& section = sections_.at(scope);
  std::set<ServiceKey> touched;
  const auto peers_of = [&](const HolderPtr& holder) -> std::vector<HolderPtr>& {
    return section.holders[*touched.emplace(holder->space, ServiceOf(*holder)).first];
  };
  for (const auto& [before, after] : changes) {
    if (before) std::erase(peers_of(before), before);
    if (after) peers_of(after).push_back(after);
  }
  if (!section.fallback || touched.empty()) return;
  ++revision_;
  for (const ServiceKey& key : touched) Reread(key, section);
  lock.Unlock();
  for (const Served& served : served_) {
    for (const auto& [namespace_name, name] : touched) served.index.Restamp(name);
  }
}

void PolicyBook::Reread(const ServiceKey& key, Section& section) {
  std::vector<HolderPtr>& holders = section.holders.at(key);
  if (holders.empty()) {
    section.policies.erase(key);
    section.holders.erase(key);
    return;
  }
  SortHolders(holders);
  Policy policy = PolicyIn(holders);
  policy.outdated = section.fallback->outdated;
  PolicyPtr& kept = section.policies[key];
  if (!kept || *kept != policy) kept = std::make_shared<const Policy>(std::move(policy));
}

void PolicyBook::OnHealth(const std::string& scope, HealthReport health) {
  const MutexLock publishing(publish_mutex_);
  std::string outdated;
  if (!health.synced() && absl::IsPermissionDenied(health.last_error)) {
    outdated = Cat(R"(policies are not followed, as that needs "list" and "watch" on )",
                   Describe({.resource = Resource::Services(), .namespace_name = scope}),
                   " (see docs/deploy/rbac.yaml)");
    health = {};
  }
  if (health.synced() && SetOutdated(scope, outdated)) {
    if (!outdated.empty())
      Log(LogLevel::kWarning, outdated + "; going on with those that are known");
    for (const Served& served : served_) served.index.Restamp("");
  }
  MutexLock lock(mutex_);
  const Section& section = sections_.at(scope);
  // A store that was refused has never synced, but its section has.
  if (section.fallback && !health.synced()) health.state = HealthReport::State::kStale;
  health_.Set(section.source, health);
  lock.Unlock();
  for (const Served& served : served_) Report(health_.report(), served);
}

bool PolicyBook::SetOutdated(const std::string& scope, const std::string& outdated) {
  const MutexLock lock(mutex_);
  Section& section = sections_.at(scope);
  if (section.fallback && section.fallback->outdated == outdated) return false;
  ++revision_;
  section.fallback =
      outdated.empty() ? NoPolicy() : std::make_shared<const Policy>(Policy{.outdated = outdated});
  for (auto next = section.holders.begin(); next != section.holders.end();)
    Reread(ServiceKey(next++->first), section);
  return true;
}

void PolicyBook::Report(HealthReport health, const Served& served) {
  using State = HealthReport::State;
  if (health.state == State::kStarting && !served.waits)
    health.state = health.last_error.ok() ? State::kSynced : State::kStale;
  served.index.SetHealth(served.source, health);
}

}  // namespace podreg::internal

#include "registry/plugins/grpc/catalog.h"

#include <algorithm>

#include "client/base/deferred_log.h"
#include "client/base/status.h"
#include "podreg/registry/follow.h"

namespace podreg::internal {
namespace {

constexpr int kFlushesPerTurn = 16;

}  // namespace

absl::Status Catalog::Start() {
  PODREG_RETURN_IF_ERROR(builder_.Start(1));
  if (!options_.follow_all) return absl::OkStatus();
  PODREG_ASSIGN_OR_RETURN(
      all_, FollowEveryTarget(registry_, [this](const auto& changed) { OnChangeOfAny(changed); }));
  return absl::OkStatus();
}

absl::Status Catalog::Subscribe(const Key& key, Client& client) {
  const DeferredLog log;
  const MutexLock lock(mutex_);
  const auto used = by_host_.find(client.host());
  if (!client.host().empty() && used != by_host_.end() &&
      used->second >= options_.max_names_per_address) {
    return absl::ResourceExhaustedError(
        Cat(client.host(), " is at the limit of ", used->second, " names for one address"));
  }
  auto resource = resources_.find(key);
  if (resource == resources_.end()) {
    if (resources_.size() >= options_.max_names) {
      return absl::ResourceExhaustedError(
          Cat("this server is at its limit of ", options_.max_names, " distinct names"));
    }
    PODREG_ASSIGN_OR_RETURN(const std::shared_ptr<Answers> answers, AnswersFor(key.dialled));
    const ServiceId service = IdOf(answers->target());
    services_.at(service).keys.insert(key);
    resource = resources_.emplace(key, Resource{.answers = answers}).first;
    Outdate(service);
  }
  resource->second.clients[&client] = 0;
  ++by_host_[client.host()];
  return absl::OkStatus();
}

absl::StatusOr<std::shared_ptr<Answers>> Catalog::AnswersFor(const Dialled& dialled) {
  const auto other_zone = resources_.lower_bound({dialled, {}});
  if (other_zone != resources_.end() && other_zone->first.dialled == dialled)
    return other_zone->second.answers;
  absl::StatusOr<Target> target = TargetOf(dialled, scope_);
  Subscription subscription;
  if (target.ok() && !target->service.empty() && !options_.follow_all &&
      !services_.contains(IdOf(*target))) {
    absl::StatusOr<Subscription> started =
        FollowTarget(registry_, *target, [this, id = IdOf(*target)] { OnChange(id); });
    // No namespace has such a name.
    if (absl::IsInvalidArgument(started.status())) {
      target = started.status();
    } else {
      PODREG_ASSIGN_OR_RETURN(subscription, std::move(started));
    }
  }
  auto answers = std::make_shared<Answers>(dialled.name, std::move(target), counts_calls());
  const bool synced = options_.follow_all ? all_synced_ : answers->target().service.empty();
  services_.try_emplace(IdOf(answers->target()),
                        Followed{.synced = synced, .subscription = std::move(subscription)});
  return answers;
}

void Catalog::Unsubscribe(const Key& key, Client& client) {
  // Declared first: it waits for its callback, which takes the lock.
  Subscription ended;
  const MutexLock lock(mutex_);
  if (--by_host_[client.host()] == 0) by_host_.erase(client.host());
  const auto resource = resources_.find(key);
  resource->second.clients.erase(&client);
  if (!resource->second.clients.empty()) return;
  const auto followed = services_.find(IdOf(resource->second.answers->target()));
  followed->second.keys.erase(key);
  resources_.erase(resource);
  if (!followed->second.keys.empty()) return;
  ended = std::move(followed->second.subscription);
  services_.erase(followed);
}

std::shared_ptr<const Resources> Catalog::Present(const Key& key, Client& client) const {
  const MutexLock lock(mutex_);
  const Resource& resource = resources_.at(key);
  return resource.round >= resource.clients.at(&client) ? resource.present : nullptr;
}

void Catalog::Renew(const Key& key, Client& client) {
  const MutexLock lock(mutex_);
  Resource& resource = resources_.at(key);
  resource.clients.at(&client) = rounds_ + 1;
  Outdate(IdOf(resource.answers->target()));
}

// None stands for the first sync of all.
void Catalog::OnChangeOfAny(const std::set<std::string>& names) {
  const MutexLock lock(mutex_);
  if (names.empty()) {
    all_synced_ = true;
    for (auto& [service, followed] : services_) {
      followed.synced = true;
      Outdate(service);
    }
  }
  for (const std::string& name : names) {
    for (auto next = services_.lower_bound({name, ""});
         next != services_.end() && next->first.first == name; ++next)
      Outdate(next->first);
  }
}

void Catalog::OnChange(const ServiceId& service) {
  const MutexLock lock(mutex_);
  const auto found = services_.find(service);
  if (found == services_.end()) return;
  found->second.synced = true;
  Outdate(service);
}

void Catalog::Outdate(const ServiceId& service) {
  Followed& followed = services_.at(service);
  followed.outdated = true;
  if (followed.synced && !std::exchange(followed.has_round, true)) Queue({service});
}

void Catalog::Queue(Round round) {
  builder_.Add([this, round = std::move(round)]() mutable { TakeTurn(round); });
}

void Catalog::TakeTurn(Round& round) {
  if (round.keys.empty() && round.to_flush.empty()) {
    const MutexLock lock(mutex_);
    const auto found = services_.find(round.service);
    if (found == services_.end() || !found->second.synced) return;
    Followed& followed = found->second;
    followed.has_round = std::exchange(followed.outdated, false);
    if (!followed.has_round) return;
    round = {round.service, ++rounds_, {followed.keys.begin(), followed.keys.end()}};
  }
  if (round.to_flush.empty()) BuildNextKey(round);
  for (int count = 0; count < kFlushesPerTurn && !round.to_flush.empty(); ++count) {
    if (const auto client = round.to_flush.front().lock()) client->Flush();
    round.to_flush.pop_front();
  }
  Queue(std::move(round));
}

void Catalog::BuildNextKey(Round& round) {
  const Key key = std::move(round.keys.front());
  round.keys.pop_front();
  MutexLock lock(mutex_);
  auto resource = resources_.find(key);
  if (resource == resources_.end()) return;
  const std::shared_ptr<Answers> answers = resource->second.answers;
  lock.Unlock();
  // The keys of one name follow each other, and share one lookup.
  if (std::exchange(round.refreshed, answers) != answers) answers->Refresh(*registry_);
  const std::shared_ptr<const Resources> built = answers->For(key.zone);
  lock.Lock();
  resource = resources_.find(key);
  if (resource == resources_.end() || resource->second.answers != answers) return;
  std::shared_ptr<const Resources>& present = resource->second.present;
  const bool changed = built != present && !(present && *built == *present);
  if (changed) present = built;
  const uint64_t last = std::exchange(resource->second.round, round.number);
  for (const auto& [client, needed] : resource->second.clients) {
    if (changed || needed > last) round.to_flush.push_back(client->weak_from_this());
  }
}

}  // namespace podreg::internal

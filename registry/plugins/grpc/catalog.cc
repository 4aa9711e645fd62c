#include "registry/plugins/grpc/catalog.h"

#include <cstring>

#include "absl/strings/str_cat.h"
#include "client/base/deferred_log.h"
#include "client/base/guarded.h"
#include "podreg/registry/follow.h"

namespace podreg::internal {

Catalog::~Catalog() { all_.Stop(); }

absl::Status Catalog::Start() {
  if (!options_.follow_all) return absl::OkStatus();
  auto following = Follow(registry_, "", [this](const auto& changed) { OnChangeToAll(changed); });
  if (!following.ok()) return following.status();
  all_ = *std::move(following);
  return absl::OkStatus();
}

absl::Status Catalog::Join(Reader& reader) {
  if (readers_.size() >= options_.max_streams) {
    return absl::ResourceExhaustedError(
        absl::StrCat("this server is at its limit of ", options_.max_streams, " streams"));
  }
  readers_.insert(&reader);
  return absl::OkStatus();
}

absl::Status Catalog::Subscribe(const Key& key, Reader& reader) {
  if (const auto known = resources_.find(key); known != resources_.end()) {
    known->second.readers.insert(&reader);
    return absl::OkStatus();
  }
  if (resources_.size() >= options_.max_names) {
    return absl::ResourceExhaustedError(
        absl::StrCat("this server is at its limit of ", options_.max_names, " distinct names"));
  }
  const absl::StatusOr<Target> parsed = NamesAFault(key.name) ? Target() : ParseTarget(key.name);
  const Target target = parsed.value_or(Target());
  const std::string& service = target.service;
  if (!services_.contains(service)) {
    // The empty name would follow everything, and nothing can register under it.
    Followed followed{.keys = {}, .synced = all_synced_ || service.empty(), .subscription = {}};
    if (!options_.follow_all && !followed.synced) {
      auto following =
          Follow(registry_, service, [this, service](const auto&) { OnChange({service}); });
      if (!following.ok()) return following.status();
      followed.subscription = *std::move(following);
    }
    services_.emplace(service, std::move(followed));
  }
  Followed& followed = services_.at(service);
  followed.keys.insert(key);
  Resource& resource = resources_
                           .emplace(key, Resource{.resolver = TargetResolver(target, key.zone),
                                                  .readers = {&reader}})
                           .first->second;
  if (!parsed.ok())
    Log(LogLevel::kWarning, absl::StrCat("an xDS client's target: ", parsed.status().message()));
  if (service.empty()) {
    resource.Set(parsed.ok() ? ResourcesFor(key.name, {})
                             : ResourcesForMalformed(key.name, parsed.status()));
  }
  std::set<Reader*> only_this_reader;
  if (followed.synced) Rebuild(key, only_this_reader);
  return absl::OkStatus();
}

void Catalog::Unsubscribe(const Key& key, Reader& reader, Retired& retired) {
  const auto resource = resources_.find(key);
  resource->second.readers.erase(&reader);
  if (!resource->second.readers.empty()) return;
  const auto followed = services_.find(resource->second.resolver.target().service);
  followed->second.keys.erase(key);
  resources_.erase(resource);
  if (!followed->second.keys.empty()) return;
  retired.push_back(std::move(followed->second.subscription));
  services_.erase(followed);
}

Catalog::Part Catalog::Present(const Key& key, size_t type) const {
  return resources_.at(key).present.at(type);
}

bool Catalog::Resource::Set(const Resources& built) {
  bool changed = false;
  for (size_t type = 0; type < built.size(); ++type) {
    const std::string part = ResponseWith(kResourceTypes.at(type), built.at(type));
    const Part& before = present.at(type);
    if (before && before->size() == part.size() &&
        std::memcmp(before->begin(), part.data(), part.size()) == 0) {
      continue;
    }
    present.at(type) = std::make_shared<const grpc::Slice>(part);
    changed = true;
  }
  return changed;
}

void Catalog::Rebuild(const Key& key, std::set<Reader*>& affected) {
  Resource& resource = resources_.at(key);
  if (resource.resolver.target().service.empty()) return;
  const auto resolution = Guarded("the registry", [&] {
    auto resolved = resource.resolver.Resolve(*registry_);
    if (!resolved.ok()) Log(LogLevel::kWarning, std::string(resolved.status().message()));
    return resolved;
  });
  if (!resolution.ok() && resource.present.front()) return;
  const bool changed = resource.Set(ResourcesFor(key.name, resolution.value_or(Resolution())));
  // A failed lookup must not hold up a stream's other listeners, nor claim that there are no nodes.
  if (!resolution.ok()) resource.present.back().reset();
  if (changed) affected.insert(resource.readers.begin(), resource.readers.end());
}

void Catalog::RebuildService(const std::string& service, std::set<Reader*>& affected) {
  const auto followed = services_.find(service);
  if (followed == services_.end()) return;
  followed->second.synced = true;
  for (const Key& key : followed->second.keys) Rebuild(key, affected);
}

void Catalog::OnChange(const std::set<std::string>& services) {
  const DeferredLog log;
  const MutexLock lock(mutex_);
  std::set<Reader*> affected;
  for (const std::string& service : services) RebuildService(service, affected);
  for (Reader* reader : affected) reader->Flush();
}

void Catalog::OnChangeToAll(const std::set<std::string>& services) {
  if (!services.empty()) return OnChange(services);
  const DeferredLog log;
  const MutexLock lock(mutex_);
  all_synced_ = true;
  std::set<Reader*> affected = readers_;
  for (const auto& [service, followed] : services_) RebuildService(service, affected);
  for (Reader* reader : affected) reader->Flush();
}

}  // namespace podreg::internal

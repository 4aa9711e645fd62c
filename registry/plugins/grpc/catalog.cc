#include "registry/plugins/grpc/catalog.h"

#include "absl/strings/str_cat.h"
#include "client/base/deferred_log.h"
#include "client/base/guarded.h"
#include "podreg/registry/follow.h"
#include "registry/plugins/grpc/resources.h"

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

absl::Status Catalog::Subscribe(const std::string& name, Reader& reader) {
  if (const auto known = resources_.find(name); known != resources_.end()) {
    known->second.readers.insert(&reader);
    return absl::OkStatus();
  }
  if (resources_.size() >= options_.max_names) {
    return absl::ResourceExhaustedError(
        absl::StrCat("this server is at its limit of ", options_.max_names, " distinct names"));
  }
  const Target target = ParseTarget(name).value_or(Target());
  const std::string& service = target.service;
  if (!services_.contains(service)) {
    // The empty name would follow everything, and nothing can register under it.
    Followed followed{.names = {}, .synced = all_synced_ || service.empty(), .subscription = {}};
    if (!options_.follow_all && !followed.synced) {
      auto following =
          Follow(registry_, service, [this, service](const auto&) { OnChange({service}); });
      if (!following.ok()) return following.status();
      followed.subscription = *std::move(following);
    }
    services_.emplace(service, std::move(followed));
  }
  Followed& followed = services_.at(service);
  followed.names.insert(name);
  resources_.emplace(name, Resource{.resolver = TargetResolver(target), .readers = {&reader}});
  std::set<Reader*> only_this_reader;
  if (followed.synced) Rebuild(name, only_this_reader);
  return absl::OkStatus();
}

void Catalog::Unsubscribe(const std::string& name, Reader& reader, Retired& retired) {
  const auto resource = resources_.find(name);
  resource->second.readers.erase(&reader);
  if (!resource->second.readers.empty()) return;
  const auto followed = services_.find(resource->second.resolver.target().service);
  followed->second.names.erase(name);
  resources_.erase(resource);
  if (!followed->second.names.empty()) return;
  retired.push_back(std::move(followed->second.subscription));
  services_.erase(followed);
}

std::shared_ptr<const std::string> Catalog::Assignment(const std::string& name) const {
  return resources_.at(name).assignment;
}

void Catalog::Rebuild(const std::string& name, std::set<Reader*>& affected) {
  Resource& resource = resources_.at(name);
  const auto endpoints = Guarded("the registry", [&] {
    auto resolved = resource.resolver.Resolve(*registry_);
    if (!resolved.ok()) Log(LogLevel::kWarning, std::string(resolved.status().message()));
    return resolved;
  });
  if (!endpoints.ok()) return;
  std::string assignment = AssignmentFor(name, *endpoints);
  if (resource.assignment && *resource.assignment == assignment) return;
  resource.assignment = std::make_shared<const std::string>(std::move(assignment));
  affected.insert(resource.readers.begin(), resource.readers.end());
}

void Catalog::RebuildService(const std::string& service, std::set<Reader*>& affected) {
  const auto followed = services_.find(service);
  if (followed == services_.end()) return;
  followed->second.synced = true;
  for (const std::string& name : followed->second.names) Rebuild(name, affected);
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

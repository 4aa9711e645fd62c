#include "registry/write/writer.h"

#include <algorithm>

#include "client/base/status.h"
#include "registry/format/entry.h"
#include "registry/write/check.h"
#include "registry/write/edit.h"
#include "registry/write/patches.h"

namespace podreg::internal {

absl::Status Writer::Register(std::span<const Service> services) {
  const NextPatch next_patch = [&](const Object& pod) {
    return PatchToRegister(pod, options_.dialects, services, "");
  };
  absl::Status status = CheckServices(services, options_.dialects);
  if (status.ok()) status = EditOwnPod(*pods_, next_patch, Call());
  return Annotate(status,
                  Context("register", services.size() == 1 ? Quote(services.front().name)
                                                           : Cat(services.size(), " services")));
}

absl::Status Writer::Deregister(const Service& service) {
  return Annotate(Remove(service), Context("deregister", Quote(service.name)));
}

absl::StatusOr<Announcement> Writer::Announce(const Service& service) {
  PODREG_RETURN_IF_ERROR(Annotate(CheckServices({&service, 1}, options_.dialects),
                                  Context("announce", Quote(service.name))));
  auto announcer = std::make_shared<Announcer>(pods_, options_, service);
  Announcement announcement(announcer);
  PODREG_RETURN_IF_ERROR(announcer->Start());
  for (const auto& earlier : AnnouncersOf(service.name)) earlier->Yield();
  const MutexLock lock(mutex_);
  announcers_.push_back(announcer);
  return announcement;
}

std::string Writer::Context(std::string_view verb, std::string_view what) const {
  return Cat("cannot ", verb, " ", what, " on pod ", pods_->OwnPodName());
}

absl::Status Writer::Remove(const Service& service) {
  if (service.name.empty()) return Invalid("the name is empty");
  const auto ours = AnnouncersOf(service.name);
  for (const auto& announcer : ours) announcer->Halt(After(options_.announce_timeout));
  bool announced = false;
  const NextPatch next_patch = [&](const Object& pod) {
    PodPatch patch = PatchToDeregister(pod, options_.dialects, service, "");
    announced = announced || (!patch.empty() && IsAnnounced(pod, service.name));
    return patch;
  };
  PODREG_RETURN_IF_ERROR(EditOwnPod(*pods_, next_patch, Call()));
  if (announced && ours.empty()) {
    Log(LogLevel::kWarning,
        Cat("a process on pod ", pods_->OwnPodName(), " announced ", Quote(service.name),
            "; if it is still running, it will restore the entry"));
  }
  return absl::OkStatus();
}

bool Writer::IsAnnounced(const Object& pod, const std::string& name) const {
  return std::ranges::any_of(options_.dialects, [&](Dialect dialect) {
    const std::optional<Record> stored = StoredRecord(pod, dialect, name);
    return stored && stored->stamp && stored->stamp->restarts == pod.pod_restarts();
  });
}

std::vector<std::shared_ptr<Announcer>> Writer::AnnouncersOf(const std::string& name) {
  const MutexLock lock(mutex_);
  std::erase_if(announcers_, [](const auto& announcer) { return announcer.expired(); });
  std::vector<std::shared_ptr<Announcer>> found;
  for (const std::weak_ptr<Announcer>& weak : announcers_) {
    if (auto announcer = weak.lock(); announcer && announcer->name() == name) {
      found.push_back(std::move(announcer));
    }
  }
  return found;
}

}  // namespace podreg::internal

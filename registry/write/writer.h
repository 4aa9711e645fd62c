// The writing half of a registry on pods.
#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "client/base/mutex.h"
#include "podreg/registry/registry.h"
#include "registry/write/announcer.h"

namespace podreg::internal {

// Thread-safe. Its functions have the contracts of Registry's.
class Writer {
 public:
  Writer(std::shared_ptr<PodAccess> pods, RegistryOptions options)
      : pods_(std::move(pods)), options_(std::move(options)) {}

  absl::Status Register(std::span<const Service> services);
  absl::Status Deregister(const Service& service);
  absl::StatusOr<Announcement> Announce(const Service& service);

 private:
  CallOptions Call() const { return {.deadline = After(options_.timeout)}; }
  std::string Context(std::string_view verb, std::string_view what) const;
  absl::Status Remove(const Service& service);
  bool IsAnnounced(const Object& pod, const std::string& name) const;
  std::vector<std::shared_ptr<Announcer>> AnnouncersOf(const std::string& name);

  const std::shared_ptr<PodAccess> pods_;
  const RegistryOptions options_;
  Mutex mutex_;
  std::vector<std::weak_ptr<Announcer>> announcers_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace podreg::internal

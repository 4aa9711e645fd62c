// The handles of a writer's announcements.
#pragma once

#include <memory>

#include "registry/write/writer.h"

namespace podreg::internal {

// As Registry::Announce. The result keeps `writer` alive.
absl::StatusOr<Announcement> Announce(std::shared_ptr<Writer> writer, const Service& service);

}  // namespace podreg::internal

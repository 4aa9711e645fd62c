// The health of something that reads from several views.
#pragma once

#include "podreg/watcher/health.h"

namespace podreg::internal {

// The report of a view that nothing feeds any more.
HealthReport StoppedHealth();

// As for a status: a copy to hand to another thread.
HealthReport Unshared(const HealthReport& health);

// Folds `part` into `whole`, which is as bad as its worst part.
void MergeHealth(const HealthReport& part, HealthReport& whole);

}  // namespace podreg::internal

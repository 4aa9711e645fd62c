// Which workloads Kubernetes is rolling towards a version.
#pragma once

#include <set>
#include <string>

#include "podreg/client/client.h"
#include "podreg/registry/snapshot.h"

namespace podreg::cli {

// As "deployment/orders": each whose youngest pod in `snapshot` has `version`, while an older one
// has another. It reads one pod of each ReplicaSet, and passes over one that it cannot read.
std::set<std::string> WorkloadsRollingTo(const std::string& version, const Snapshot& snapshot,
                                         Client& client);

}  // namespace podreg::cli

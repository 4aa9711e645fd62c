// Brings a new cluster into one client's route in two steps: first with next to no weight, and with
// its part once the client has it. Otherwise grpc-go fails calls with "unknown cluster selected".
#pragma once

#include <algorithm>
#include <set>
#include <string>

#include "absl/functional/function_ref.h"
#include "registry/plugins/grpc/resources.h"

namespace podreg::internal {

class Introductions {
 public:
  // For a client that brings its route from another stream.
  void Assume(const std::string& cluster) { usable_.insert(cluster); }

  // The split to send on the way to `wanted`. `has_nodes` says whether the client has been sent all
  // of a cluster. Until then its part goes to `base`, or else to some other old cluster.
  Split Next(Split wanted, const std::string& base,
             absl::FunctionRef<bool(const std::string& cluster)> has_nodes) const {
    double waiting = 0;
    for (auto& [cluster, part] : wanted) {
      const bool usable = usable_.empty() || usable_.contains(cluster) ||
                          (introduced_.contains(cluster) && has_nodes(cluster));
      if (!usable) waiting += std::exchange(part, 0);
    }
    if (waiting == 0) return wanted;
    const std::string& carrier = usable_.contains(base) ? base : *usable_.begin();
    const auto found = std::ranges::find(wanted, carrier, &Split::value_type::first);
    (found == wanted.end() ? wanted.emplace_back(carrier, 0) : *found).second += waiting;
    return wanted;
  }

  void OnSent(const Split& split) {
    usable_.clear();
    introduced_.clear();
    for (const auto& [cluster, part] : split) (part > 0 ? usable_ : introduced_).insert(cluster);
  }

  bool under_way() const { return !introduced_.empty(); }

 private:
  // Together they are the clusters of the client's route.
  std::set<std::string> usable_;
  std::set<std::string> introduced_;
};

}  // namespace podreg::internal

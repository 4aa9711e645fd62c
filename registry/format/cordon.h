// The annotations that take a pod's entries out of use.
#pragma once

#include <map>
#include <string_view>

#include "podreg/client/object.h"

namespace podreg::internal {

inline constexpr std::string_view kPodCordon = "podreg/cordon";
// Followed by a service's key name.
inline constexpr std::string_view kEntryCordon = "cordon.podreg/";

// False for what a chart renders when it means no cordon: "false" and its like, nothing, or a
// placeholder that was never filled in.
bool MeansCordon(std::string_view value);

// The cordons on one pod, which must outlive this.
class Cordons {
 public:
  explicit Cordons(const Object& pod) {
    for (const auto& [key, reason] : pod.annotations()) {
      if (key == kPodCordon && MeansCordon(reason)) on_pod_ = reason;
      if (key.starts_with(kEntryCordon) && MeansCordon(reason)) {
        on_entries_[key.substr(kEntryCordon.size())] = reason;
      }
    }
  }

  // Why the entry under `key_name` is cordoned. Empty if it is not.
  std::string_view On(std::string_view key_name) const {
    const auto found = on_entries_.find(key_name);
    return found == on_entries_.end() ? on_pod_ : found->second;
  }

 private:
  std::string_view on_pod_;
  std::map<std::string_view, std::string_view> on_entries_;
};

}  // namespace podreg::internal

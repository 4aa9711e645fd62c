// The names of a target's clusters and assignments. Each says all that is needed to answer for it,
// so any replica can serve one that another gave out.
#pragma once

#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "podreg/registry/resolver.h"

namespace podreg::internal {

// Of a target, a namespace or a zone.
inline constexpr size_t kMaxNameBytes = 512;
// Past it a name gets no answer at all, and its client gives up on it after 15 s.
inline constexpr size_t kMaxResourceNameBytes = 4096;

// What a cluster says of ejection, in percent: as CallPolicy::eject_percent, and how much of it may
// go.
struct Ejection {
  int failing = 0;
  uint32_t most = 0;
};

struct ResourceName {
  enum class Kind {
    // The base's nodes, with the other groups' as a last resort. As a rule it is the target itself.
    kBase,
    // What the route names for any other group: a list of its kNodes and its kFallback.
    kGroup,
    kNodes,
    // The base under another name, with the same assignment. Recent releases of gRPC's C core leave
    // a cluster out of a list if they have met it elsewhere.
    kFallback,
    // The base's assignment while it is empty. xDS has no errors, but clients quote this name.
    kFault,
  };

  Kind kind = Kind::kBase;
  std::string target{};
  // Which group, or which fault.
  std::string label{};

  static ResourceName OfGroup(const std::string& target, const EndpointGroup& group);
  static ResourceName OfFault(const std::string& target, const absl::Status& fault);
  // Text that ToString did not make is a target.
  static ResourceName Parse(const std::string& text);

  ResourceName As(Kind other) const { return {other, target, label}; }
  std::string ToString() const;

  // The name of a cluster in a group's list. It has the settings, so that such a cluster never
  // changes: gRPC 1.51 logs an error for that, and keeps the old one.
  ResourceName With(const Ejection& ejection) const;
  // Takes them off again.
  Ejection TakeEjection();
};

}  // namespace podreg::internal

#include "registry/balance/ports.h"

#include <algorithm>
#include <functional>
#include <span>

#include "absl/strings/ascii.h"
#include "absl/strings/str_join.h"
#include "client/base/status.h"

namespace podreg::internal {
namespace {

using Classes = std::span<const PlannedClass>;

bool IsAlone(const PlannedClass& one) { return !one.nodes->has_other_ports(); }

// A pod's only port needs no name, as when a rollout is about to give it one.
bool NeedsNoName(const PlannedClass& one) { return IsAlone(one) && one.nodes->port.name.empty(); }

// A rollout may change a port's name, or its number.
bool IsSamePort(const PlannedClass& a, const PlannedClass& b) {
  return a.nodes->port.name == b.nodes->port.name || a.lowest_port == b.lowest_port;
}

PlannedClasses Those(Classes classes, const auto& test) {
  PlannedClasses found;
  std::ranges::copy_if(classes, std::back_inserter(found), test);
  return found;
}

PlannedClasses LikeAny(Classes classes, Classes models) {
  return Those(classes, [&](const PlannedClass& one) {
    return std::ranges::any_of(models, std::bind_front(IsSamePort, one));
  });
}

bool AreOnePort(Classes classes) {
  return classes.empty() || std::ranges::all_of(classes, std::bind_front(IsSamePort, classes[0]));
}

// Of the port that is named grpc, or else of the only one with that protocol. A pod with one port
// has made no such choice, so any name will do there.
PlannedClasses OfGrpc(Classes classes) {
  const PlannedClasses grpc =
      Those(classes, [](const auto& one) { return one.nodes->port.is_grpc; });
  PlannedClasses chosen = Those(grpc, std::not_fn(IsAlone));
  PlannedClasses named =
      Those(chosen, [](const auto& one) { return one.nodes->port.name == "grpc"; });
  if (!named.empty()) chosen.swap(named);
  if (!AreOnePort(chosen)) return {};
  std::ranges::copy_if(grpc, std::back_inserter(chosen), IsAlone);
  return chosen;
}

bool HasPolicyPort(const PlannedClass& one) { return one.nodes->has_policy_port; }

// For pods that agree in their version and their share. `chosen` are those of the preferred port.
PlannedClasses ChooseInCohort(Classes classes, PlannedClasses chosen) {
  if (!chosen.empty()) {
    const PlannedClasses renamed = LikeAny(Those(classes, IsAlone), chosen);
    chosen.insert(chosen.end(), renamed.begin(), renamed.end());
    return chosen;
  }
  const PlannedClasses alone = Those(classes, IsAlone);
  return AreOnePort(Those(alone, std::not_fn(NeedsNoName))) ? LikeAny(classes, alone)
                                                            : PlannedClasses();
}

}  // namespace

bool NamesAPort(const Filter& filter) {
  return filter.metadata.contains("port") || filter.metadata.contains("protocol");
}

// Each cohort chooses for itself, so that a canary's ports cannot take the stable pods out.
std::set<const NodeClass*> ChoosePort(const PlannedClasses& classes, std::string_view of_policy) {
  const auto cohort_of = [](const PlannedClass& one) {
    return std::tie(one.nodes->version(), one.nodes->share);
  };
  // A policy's port that no node has, as when it is mistyped, changes nothing.
  const bool by_policy = std::ranges::any_of(classes, HasPolicyPort);
  const bool by_number = by_policy && std::ranges::all_of(of_policy, absl::ascii_isdigit);
  PlannedClasses chosen;
  PlannedClasses undecided;
  PlannedClasses unnamed;
  for (Classes rest = classes; !rest.empty();) {
    const Classes cohort = std::ranges::equal_range(rest, cohort_of(rest.front()), {}, cohort_of);
    PlannedClasses own = by_policy ? Those(cohort, HasPolicyPort) : OfGrpc(cohort);
    // A number tells ports apart that have no name.
    if (own.empty() || !by_number) {
      own = ChooseInCohort(cohort, std::move(own));
      std::ranges::copy_if(cohort, std::back_inserter(unnamed), NeedsNoName);
    }
    std::ranges::copy(own.empty() ? cohort : own,
                      std::back_inserter(own.empty() ? undecided : chosen));
    rest = rest.subspan(cohort.size());
  }
  std::set<const NodeClass*> all;
  if (chosen.empty()) return all;
  for (const PlannedClasses& part : {chosen, LikeAny(undecided, chosen), unnamed}) {
    for (const PlannedClass& one : part) all.insert(one.nodes);
  }
  return all;
}

absl::Status AskForAPort(const PlannedClasses& classes, const std::string& service) {
  std::set<std::string> filters;
  for (const PlannedClass& one : classes) {
    const NodeClass& nodes = *one.nodes;
    const std::string_view name = nodes.port.name;
    filters.insert(name.empty() ? Cat("port=", one.lowest_port)
                                : Cat(nodes.port.is_named_for_protocol ? "protocol=" : "port=",
                                      Printable(name, 63)));
  }
  return Invalid("the service ", Quote(service), " has several ports (",
                 Printable(absl::StrJoin(filters, ", "), 200), "); name one, as in ",
                 Printable(service), "(", *filters.begin(), "), or set the policy's port");
}

}  // namespace podreg::internal

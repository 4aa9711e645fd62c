#include "podreg/registry/snapshot.h"

#include <algorithm>
#include <mutex>
#include <set>

#include "client/base/status.h"
#include "podreg/client/query.h"
#include "registry/state/snapshot_control.h"

namespace podreg {

// It has states, or else was given its versions. What it lacks is made when it is first read.
struct Snapshot::Contents : Flags {
  std::vector<internal::StatePtr> states;
  internal::Liveness liveness;
  std::string home;
  std::shared_ptr<internal::Counters> counters;
  // Both are set if it is confined.
  std::string name;
  std::shared_ptr<const internal::Sight> sight;
  bool empty = true;
  std::once_flag completed;
  std::vector<Service> versions;
  std::vector<internal::Claim> given_claims;
};

Snapshot::Snapshot(std::vector<Service> versions) : flags_(std::make_shared<Contents>()) {
  std::ranges::sort(versions, {}, &Service::version);
  for (Service& service : versions) {
    if (!std::ranges::is_sorted(service.nodes, {}, &Node::id)) {
      std::ranges::sort(service.nodes, {}, &Node::id);
    }
  }
  contents().empty = versions.empty();
  contents().versions = std::move(versions);
}

Snapshot::Contents& Snapshot::contents() const { return static_cast<Contents&>(*flags_); }

const std::vector<Service>& Snapshot::versions() const {
  Contents& own = contents();
  if (own.states.empty()) return own.versions;
  std::call_once(own.completed, [&] {
    own.versions = internal::ToVersions(internal::SnapshotControl::Claims(*this));
  });
  return own.versions;
}

bool Snapshot::empty() const { return contents().empty; }

namespace internal {
namespace {

std::vector<Claim> ClaimsOf(const std::vector<Service>& versions) {
  std::vector<Claim> claims;
  EntryFactory factory;
  for (const Service& version : versions) {
    PackedRecord record{.name = version.name,
                        .version = version.version,
                        .metadata = Pack(version.metadata),
                        .endpoints = std::make_shared<const SharedEndpoints>(
                            SharedEndpoints{.text = "", .list = version.endpoints})};
    for (const Node& node : version.nodes) {
      record.nodes = {{.id = node.id, .address = node.address, .metadata = Pack(node.metadata)}};
      const EntryPtr entry = factory.Make(record, {node.namespace_name, node.pod, node.pod_zone});
      claims.push_back({entry, entry->nodes.data()});
    }
  }
  return claims;
}

}  // namespace

Snapshot SnapshotControl::Make(std::vector<StatePtr> states, const Liveness& liveness,
                               std::string home, std::shared_ptr<Counters> counters) {
  auto contents = std::make_shared<Snapshot::Contents>();
  const auto is_live = [&](const Claim& claim) { return liveness.Admits(*claim.entry); };
  contents->empty = std::ranges::none_of(
      states, [&](const StatePtr& state) { return std::ranges::any_of(state->claims, is_live); });
  contents->states = std::move(states);
  contents->liveness = liveness;
  contents->home = std::move(home);
  contents->counters = std::move(counters);
  return Snapshot(std::move(contents));
}

std::vector<Snapshot> SnapshotControl::MakeEach(std::span<const StatePtr> states,
                                                const Liveness& liveness) {
  std::vector<Snapshot> snapshots;
  for (auto first = states.begin(); first != states.end();) {
    const auto end = std::find_if(first, states.end(),
                                  [&](const StatePtr& one) { return one->name != (*first)->name; });
    if (Snapshot next = Make({first, end}, liveness); !next.empty()) snapshots.push_back(next);
    first = end;
  }
  return snapshots;
}

void SnapshotControl::Confine(const Snapshot& snapshot, std::string name,
                              std::shared_ptr<const Sight> sight) {
  snapshot.contents().name = std::move(name);
  snapshot.contents().sight = std::move(sight);
}

std::string SnapshotControl::NameOf(const Snapshot& snapshot) {
  const Snapshot::Contents& own = snapshot.contents();
  if (!own.states.empty()) return own.states.front()->name;
  return own.versions.empty() ? own.name : own.versions.front().name;
}

absl::StatusOr<std::string> SnapshotControl::HomeFor(const Snapshot& snapshot,
                                                     const Target& target) {
  const Snapshot::Contents& own = snapshot.contents();
  const std::string& named = target.filter.namespace_name;
  if (!named.empty() || (!own.home.empty() && own.home != kAllNamespaces)) {
    const std::string& home = named.empty() ? own.home : named;
    if (own.sight) PODREG_RETURN_IF_ERROR(own.sight->Check({&home, 1}, own.name));
    return home;
  }
  std::set<std::string_view> present;
  for (const StatePtr& state : own.states) present.insert(state->namespace_name);
  if (own.states.empty()) {
    for (const Service& version : own.versions) {
      for (const Node& node : version.nodes) present.insert(node.namespace_name);
    }
  }
  if (own.home.empty() && present.size() <= 1)
    return std::string(present.empty() ? "" : *present.begin());
  return Invalid("several namespaces are read, and the caller's is not known; name one, as in ",
                 Printable(target.service), "(namespace=NAME)");
}

Snapshot SnapshotControl::Narrowed(const Snapshot& snapshot,
                                   const absl::StatusOr<std::string>& home) {
  if (!home.ok()) return {};
  const Snapshot::Contents& own = snapshot.contents();
  const auto is_elsewhere = [&](const Node& node) { return node.namespace_name != *home; };
  if (own.states.empty()) {
    const auto strays = [&](const Service& one) {
      return std::ranges::any_of(one.nodes, is_elsewhere);
    };
    return std::ranges::none_of(own.versions, strays)
               ? snapshot
               : Snapshot(Select(snapshot, {.namespace_name = *home}));
  }
  const auto found = std::ranges::find(own.states, *home, &ServiceState::namespace_name);
  if (found == own.states.end()) return {};
  return own.states.size() == 1 ? snapshot : Make({*found}, own.liveness, *home);
}

const ServiceState* SnapshotControl::StateOf(const Snapshot& snapshot) {
  const std::vector<StatePtr>& states = snapshot.contents().states;
  return states.empty() ? nullptr : states.front().get();
}

Snapshot SnapshotControl::Under(const Snapshot& snapshot, PolicyPtr policy) {
  const ServiceState* state = StateOf(snapshot);
  if (state == nullptr) return snapshot;
  return Make({Restamped(*state, std::move(policy))}, snapshot.contents().liveness,
              state->namespace_name);
}

bool SnapshotControl::HasPolicies(const Snapshot& snapshot) {
  return std::ranges::all_of(snapshot.contents().states,
                             [](const StatePtr& state) { return state->policy != nullptr; });
}

void SnapshotControl::AskForPolicies(const Snapshot& snapshot) {
  if (const auto& counters = snapshot.contents().counters) counters->lacks_policies = true;
}

Standing SnapshotControl::StandingIn(const Snapshot& snapshot, const Claim& claim) {
  return snapshot.contents().liveness.With(Reach::kPlan).StandingOf(*claim.entry);
}

std::vector<const Claim*> SnapshotControl::Claims(const Snapshot& snapshot, Reach reach) {
  Snapshot::Contents& own = snapshot.contents();
  std::vector<const Claim*> claims;
  if (own.states.empty()) {
    std::call_once(own.completed, [&] { own.given_claims = ClaimsOf(own.versions); });
    for (const Claim& claim : own.given_claims) claims.push_back(&claim);
  }
  for (const StatePtr& state : own.states) {
    ForEachLiveNode(*state, own.liveness.With(reach),
                    [&](const Claim& claim) { claims.push_back(&claim); });
  }
  if (own.states.size() > 1) {
    std::ranges::stable_sort(claims, {}, [](const Claim* claim) {
      return std::pair<std::string_view, std::string_view>(claim->entry->version,
                                                           claim->node->id());
    });
  }
  return claims;
}

void SnapshotControl::ForEachChange(const Snapshot& before, const Snapshot& after,
                                    absl::FunctionRef<void(NodeChange)> visit) {
  const Snapshot::Contents& was = before.contents();
  const Snapshot::Contents& is = after.contents();
  const auto rules = [](const Liveness& one) {
    return std::pair(one.include_not_ready, one.include_cordoned);
  };
  if (was.states.size() == 1 && is.states.size() == 1 &&
      rules(was.liveness) == rules(is.liveness)) {
    return internal::ForEachChange(was.states[0].get(), is.states[0].get(),
                                   is.liveness.With(Reach::kPlan), visit);
  }
  // A user's backend may make a new snapshot for every lookup.
  if (was.states.empty() && is.states.empty() && was.versions == is.versions) return;
  for (const Claim* claim : Claims(after, Reach::kPlan)) visit({.after = claim});
  for (const Claim* claim : Claims(before, Reach::kPlan)) visit({.before = claim});
}

std::vector<Service> ToVersions(std::span<const Claim* const> claims) {
  std::vector<Service> versions;
  const auto origin = [](const Claim* claim) { return claim->entry->origin(); };
  while (!claims.empty()) {
    const std::span<const Claim* const> alike = std::ranges::equal_range(
        claims, claims.front()->entry->version, {},
        [](const Claim* claim) -> const std::string& { return claim->entry->version; });
    Service& version =
        versions.emplace_back(std::ranges::min(alike, {}, origin)->entry->ToService());
    version.nodes.reserve(alike.size());
    for (const Claim* claim : alike) version.nodes.push_back(claim->ToNode());
    claims = claims.subspan(alike.size());
  }
  return versions;
}

}  // namespace internal
}  // namespace podreg

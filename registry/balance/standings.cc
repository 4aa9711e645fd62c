#include "registry/balance/standings.h"

#include <algorithm>
#include <limits>
#include <optional>

#include "podreg/registry/plan.h"
#include "registry/balance/problems.h"
#include "registry/format/traffic.h"

namespace podreg::internal {
namespace {

bool Offers(const Service& version, const std::string& endpoint) {
  return endpoint.empty() || std::ranges::count(version.endpoints, endpoint, &Endpoint::name) > 0;
}

bool Agree(const Metadata& a, const Metadata& b, const std::string& key) {
  return a.contains(key) ? b.contains(key) && a.at(key) == b.at(key) : !b.contains(key);
}

EditableList<Seat>::Iterator PlaceOf(const Node& node, const EditableList<Seat>& list) {
  return list.PartitionPoint([&](const Seat& seat) {
    const Node& other = seat.candidate->node;
    return std::tie(other.id, other.address) < std::tie(node.id, node.address);
  });
}

}  // namespace

bool Standings::SetVersion(const VersionKey& key, Service head) {
  Version& version = versions_[key];
  const auto alike = [&](const Service& old) {
    const auto agree_on = [&](const auto& pair) {
      return Agree(old.metadata, head.metadata, pair.first);
    };
    return Agree(old.metadata, head.metadata, "weight") &&
           Agree(old.metadata, head.metadata, "zone") &&
           std::ranges::all_of(target_.filter.metadata, agree_on) &&
           Offers(old, options_.endpoint) == Offers(head, options_.endpoint);
  };
  if (version.head && *version.head == head) return false;
  const bool matters = !version.head || !alike(*version.head);
  // The plan reports them.
  std::vector<std::string> problems;
  version.weight = ReadTraffic(head, problems).weight;
  version.head = std::make_shared<const Service>(std::move(head));
  return matters;
}

void Standings::Add(const VersionKey& key, Node node) {
  const auto version = versions_.find(key);
  const Service& head = *version->second.head;
  if (!target_.filter.Matches(head, node) || !Offers(head, options_.endpoint)) return;
  KnownNode& known = nodes_[{node.id, node.address}];
  std::vector<std::string> problems;
  const double weight = ReadWeight(node, problems).value_or(version->second.weight);
  LogNewProblems(target_.service, problems, known.reported);
  const bool far = !options_.zone.empty() && ZoneOf(head, node) != options_.zone;
  const uint64_t hash = HashForRank(node.id);
  Listing listing{.version = version,
                  .kind = (weight == 0 ? kWeightless : 0U) | (far ? kFar : 0U),
                  // Nodes of weight 0 take calls only all together, and then in equal parts.
                  .seat = {.hash = hash,
                           .weight = weight == 0 ? 1
                                                 : std::max(static_cast<float>(weight),
                                                            std::numeric_limits<float>::min()),
                           .number = 0,
                           .candidate = std::make_shared<const Candidate>(
                               Candidate{std::move(node), version->second.head, known.history})}};
  Unseat(known);
  const auto version_of = [](const Listing& one) -> const VersionKey& {
    return one.version->first;
  };
  known.listings.insert(std::ranges::upper_bound(known.listings, key, {}, version_of),
                        std::move(listing));
  TakeSeat(known);
}

void Standings::Remove(const VersionKey& key, const NodeKey& node) {
  const auto found = nodes_.find(node);
  if (found == nodes_.end()) return;
  auto& listings = found->second.listings;
  auto* listing =
      std::ranges::find_if(listings, [&](const Listing& one) { return one.version->first == key; });
  if (listing == listings.end()) return;
  Unseat(found->second);
  listings.erase(listing);
  TakeSeat(found->second);
  removed_.push_back(node);
}

void Standings::Clear() {
  for (auto& [key, known] : nodes_) {
    known.listings.clear();
    removed_.push_back(key);
  }
  versions_.clear();
  free_numbers_.clear();
  next_number_ = 0;
}

void Standings::ForgetRemoved() {
  for (const NodeKey& key : std::exchange(removed_, {})) {
    const auto found = nodes_.find(key);
    if (found != nodes_.end() && found->second.listings.empty()) nodes_.erase(found);
  }
}

Deadline Standings::ApplyEjections(Deadline now) {
  Deadline next_return = kNoDeadline;
  std::erase_if(suspects_, [&](const NodeKey& key) {
    const auto found = nodes_.find(key);
    if (found == nodes_.end()) return true;
    KnownNode& known = found->second;
    const Deadline until = known.history->EjectedUntil();
    if (known.ejected != (until > now)) {
      Unseat(known);
      known.ejected = until > now;
      TakeSeat(known);
    }
    if (known.ejected) next_return = std::min(next_return, until);
    return !known.ejected;
  });
  return next_return;
}

void Standings::Unseat(KnownNode& known) {
  if (known.listings.empty()) return;
  const Listing& first = known.listings.front();
  EditableList<Seat>& list =
      first.version->second.lists[first.kind | (known.ejected ? kEjected : 0U)];
  list.Erase(PlaceOf(first.seat.candidate->node, list));
  free_numbers_.push_back(first.seat.number);
}

void Standings::TakeSeat(KnownNode& known) {
  if (known.listings.empty()) return;
  Listing& first = known.listings.front();
  if (free_numbers_.empty()) free_numbers_.push_back(next_number_++);
  first.seat.number = free_numbers_.back();
  free_numbers_.pop_back();
  EditableList<Seat>& list =
      first.version->second.lists[first.kind | (known.ejected ? kEjected : 0U)];
  list.Insert(PlaceOf(first.seat.candidate->node, list), first.seat);
}

std::vector<RosterGroup> Standings::Groups() {
  // A stand-in's id is its place here.
  std::vector<std::pair<unsigned, EditableList<Seat>*>> lists;
  std::vector<Service> stand_ins;
  for (auto& [key, version] : versions_) {
    Service& service =
        stand_ins.emplace_back(Service{.version = key.first, .metadata = version.head->metadata});
    for (unsigned kind = 0; kind < kKinds; ++kind) {
      if (version.lists[kind].empty()) continue;
      service.nodes.push_back({.id = Cat(lists.size()),
                               .metadata = {{"weight", (kind & kWeightless) != 0 ? "0" : "1"},
                                            {"zone", (kind & kFar) != 0 ? "far" : "near"}}});
      lists.emplace_back(kind, &version.lists[kind]);
    }
  }
  const auto list_of = [&](const Node& node) { return lists[std::stoul(node.id)]; };
  const auto ejected = [&](const Node& node) { return (list_of(node).first & kEjected) != 0; };
  const Plan plan = MakePlan(Snapshot(std::move(stand_ins)), {.zone = "near", .ejected = ejected});
  LogNewProblems(target_.service, plan.problems, reported_);

  std::vector<RosterGroup> groups;
  for (const PlanGroup& planned : plan.groups) {
    if (planned.share == 0) continue;
    RosterGroup& group = groups.emplace_back(RosterGroup{.share = planned.share});
    for (const PlannedNode& one : planned.nodes) {
      Lineup& lineup = one.priority == 0 ? group.active : group.standing_by;
      for (const auto& chunk : list_of(*one.node).second->Share().chunks()) {
        lineup.Append(chunk, options_.strategy == Strategy::kWeighted);
      }
    }
  }
  return groups;
}

}  // namespace podreg::internal

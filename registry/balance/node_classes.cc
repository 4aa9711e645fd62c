#include "registry/balance/node_classes.h"

#include <arpa/inet.h>

#include <algorithm>
#include <array>

#include "client/base/host_port.h"
#include "client/base/status.h"
#include "podreg/client/log.h"
#include "registry/state/snapshot_control.h"

namespace podreg::internal {

Rank RankOf(Standing standing, const Claim& claim) {
  const Port port = PortOf(*claim.entry, *claim.node);
  return {standing, port.other_transport, !port.is_grpc, claim.entry->version, claim.node->id()};
}

absl::StatusOr<NodeKey> IpKeyOf(std::string_view id, std::string_view address) {
  const std::optional<HostPort> parts = SplitAddress(address);
  for (const int family : {AF_INET, AF_INET6}) {
    in6_addr binary{};
    std::array<char, INET6_ADDRSTRLEN> text{};
    if (!parts || parts->host.find('\0') != std::string_view::npos ||
        inet_pton(family, std::string(parts->host).c_str(), &binary) != 1)
      continue;
    return NodeKey{.host = inet_ntop(family, &binary, text.data(), text.size()),
                   .port = parts->number};
  }
  return Invalid("leaving out node ", Quote(id), ": ", Quote(address),
                 " is not an IP address and a port");
}

bool NodeClasses::MoveTo(const Snapshot& snapshot) {
  const auto sums = [this] { return std::tuple(fleet_.home, fleet_.Sums(), fleet_.policy()); };
  const auto old_sums = sums();
  fleet_.home = SnapshotControl::HomeFor(snapshot, fleet_.target());
  Snapshot next = SnapshotControl::Narrowed(snapshot, fleet_.home);
  std::vector<NodeKey> touched;
  const auto note = [&](const Claim* claim, const Snapshot& of, bool added) {
    if (claim != nullptr) Note(*claim, SnapshotControl::StandingIn(of, *claim), added, touched);
  };
  SnapshotControl::ForEachChange(snapshot_, next, [&](NodeChange change) {
    note(change.after, next, true);
    note(change.before, snapshot_, false);
  });
  snapshot_ = std::move(next);
  FollowPolicy(touched);
  std::ranges::sort(touched);
  touched.erase(std::ranges::unique(touched).begin(), touched.end());
  for (const NodeKey& key : touched) Recount(members_.find(key));
  ForgetSolvedProblems();
  return !touched.empty() || sums() != old_sums;
}

void NodeClasses::FollowPolicy(std::vector<NodeKey>& touched) {
  const PolicyPtr old = fleet_.policy();
  const uint32_t old_time = fleet_.time();
  fleet_.Follow(snapshot_);
  const Policy& policy = *fleet_.policy();
  if (&policy != old.get()) {
    for (const std::string& problem : policy.problems) CountProblem(problem, 1);
    for (const std::string& problem : old->problems) CountProblem(problem, -1);
  }
  // A view that takes over from another may bring a state that was made earlier.
  if (policy.port != old->port || policy.warmup != old->warmup ||
      (fleet_.time() < old_time && policy.warmup > Duration::zero())) {
    for (const auto& [key, member] : members_) touched.push_back(key);
  } else if (fleet_.time() != old_time) {
    std::ranges::copy_if(warming_, std::back_inserter(touched), [&](const NodeKey& key) {
      const Member& member = members_.at(key);
      return fleet_.WarmthOf(member.counted) != member.in->first.warmth;
    });
  }
}

void NodeClasses::Note(const Claim& claim, Standing standing, bool added,
                       std::vector<NodeKey>& touched) {
  fleet_.CountInService(claim, standing, added ? 1 : -1);
  if (standing == Standing::kDown || !Matches(fleet_.target().filter, claim) ||
      (admits_ && !admits_(claim)))
    return;
  absl::StatusOr<NodeKey> key = key_of_(claim);
  if (!key.ok()) return CountProblem(std::string(key.status().message()), added ? 1 : -1);
  auto& claims = members_[*key].claims;
  // A claim is found by its node: a later one that looked the same was never added.
  const std::pair ranked(standing, claim);
  const auto rank = [](const auto& one) { return RankOf(one.first, one.second); };
  const auto same = std::ranges::equal_range(claims, rank(ranked), {}, rank);
  added ? claims.insert(same.end(), ranked) : claims.erase(same.begin());
  touched.push_back(*std::move(key));
}

void NodeClasses::SetEjected(const NodeKey& key, bool ejected) {
  const auto member = members_.find(key);
  if (std::exchange(member->second.ejected, ejected) != ejected) Recount(member);
}

void NodeClasses::Recount(Members::iterator member) {
  Member& node = member->second;
  const Claim old = node.counted;
  const auto from = node.in;
  const std::vector<std::string> old_problems = std::exchange(node.problems, {});
  if (!node.claims.empty()) {
    const Standing standing = node.claims.front().first;
    node.counted = node.claims.front().second;
    node.in = fleet_.Add(fleet_.ClassOf(node.counted, standing, node.ejected, node.problems),
                         node.counted);
  }
  if (!node.claims.empty() && node.in->first.warmth < 1) {
    warming_.insert(member->first);
  } else {
    warming_.erase(member->first);
  }
  for (const std::string& problem : node.problems) CountProblem(problem, 1);
  for (const std::string& problem : old_problems) CountProblem(problem, -1);
  if (on_move_) {
    on_move_(member->first, node.counted, old.entry ? &from->first : nullptr,
             node.claims.empty() ? nullptr : &node.in->first);
  }
  if (old.entry) fleet_.Remove(from, old);
  if (node.claims.empty()) members_.erase(member);
}

void NodeClasses::CountProblem(const std::string& problem, int change) {
  const auto [known, fresh] = problems_.try_emplace(problem, 0);
  if (fresh)
    Log(LogLevel::kWarning, Cat("service ", Quote(fleet_.target().service), ": ", problem));
  known->second += change;
  if (known->second == 0) solved_.push_back(problem);
}

// Only after a whole move, so that a node's successor does not make its problem new.
void NodeClasses::ForgetSolvedProblems() {
  for (const std::string& problem : std::exchange(solved_, {})) {
    if (problems_[problem] == 0) problems_.erase(problem);
  }
}

}  // namespace podreg::internal

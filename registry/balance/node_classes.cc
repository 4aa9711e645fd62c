#include "registry/balance/node_classes.h"

#include <arpa/inet.h>

#include <algorithm>
#include <array>

#include "client/base/host_port.h"
#include "client/base/status.h"
#include "podreg/client/log.h"
#include "registry/state/snapshot_control.h"

namespace podreg::internal {
namespace {

auto PlaceInSnapshot(const Claim& claim) {
  return std::tuple(std::string_view(claim.entry->version), claim.node->id(),
                    claim.entry->namespace_name());
}

}  // namespace

absl::StatusOr<NodeKey> IpKeyOf(std::string_view id, std::string_view address) {
  const std::optional<HostPort> parts = SplitAddress(address);
  for (const int family : {AF_INET, AF_INET6}) {
    in6_addr binary{};
    std::array<char, INET6_ADDRSTRLEN> text{};
    if (!parts || inet_pton(family, std::string(parts->host).c_str(), &binary) != 1) continue;
    return NodeKey{.host = inet_ntop(family, &binary, text.data(), text.size()),
                   .port = parts->number};
  }
  return Invalid("leaving out node ", Quote(id), ": ", Quote(address),
                 " is not an IP address and a port");
}

bool NodeClasses::MoveTo(const Snapshot& snapshot) {
  Snapshot next = SnapshotControl::Narrowed(snapshot, target_.filter.namespace_name);
  std::vector<NodeKey> touched;
  SnapshotControl::ForEachChange(snapshot_, next, [&](NodeChange change) {
    if (change.after != nullptr) Note(*change.after, true, touched);
    if (change.before != nullptr) Note(*change.before, false, touched);
  });
  snapshot_ = std::move(next);
  for (const NodeKey& key : touched) {
    const auto member = members_.find(key);
    if (member == members_.end()) continue;
    const auto& claims = member->second.claims;
    if (claims.empty() || claims.front() != member->second.counted) Recount(member);
  }
  ForgetSolvedProblems();
  return !touched.empty();
}

void NodeClasses::Note(const Claim& claim, bool added, std::vector<NodeKey>& touched) {
  if (!Matches(target_.filter, claim) || (admits_ && !admits_(claim))) return;
  absl::StatusOr<NodeKey> key = key_of_(claim);
  if (!key.ok()) return CountProblem(std::string(key.status().message()), added ? 1 : -1);
  auto& claims = members_[*key].claims;
  // A claim is found by its node: a later one that looked the same was never added.
  const auto same = std::ranges::equal_range(claims, PlaceInSnapshot(claim), {}, PlaceInSnapshot);
  added ? claims.insert(same.end(), claim) : claims.erase(same.begin());
  touched.push_back(*std::move(key));
}

void NodeClasses::SetEjected(const NodeKey& key, bool ejected) {
  const auto member = members_.find(key);
  if (std::exchange(member->second.ejected, ejected) != ejected) Recount(member);
}

void NodeClasses::Recount(Members::iterator member) {
  Member& node = member->second;
  const auto from = node.counted.entry ? node.in : counts_.end();
  const std::vector<std::string> old_problems = std::exchange(node.problems, {});
  node.in = counts_.end();
  if (!node.claims.empty()) {
    node.counted = node.claims.front();
    const NodeClass of{ReadTraffic(node.counted, node.problems), node.counted.entry, node.ejected};
    node.in = counts_.try_emplace(of, 0).first;
    ++node.in->second;
  }
  for (const std::string& problem : node.problems) CountProblem(problem, 1);
  for (const std::string& problem : old_problems) CountProblem(problem, -1);
  const auto class_at = [this](auto at) { return at == counts_.end() ? nullptr : &at->first; };
  if (on_move_) on_move_(member->first, node.counted, class_at(from), class_at(node.in));
  if (from != counts_.end() && --from->second == 0) counts_.erase(from);
  if (node.claims.empty()) members_.erase(member);
}

void NodeClasses::CountProblem(const std::string& problem, int change) {
  const auto [known, fresh] = problems_.try_emplace(problem, 0);
  if (fresh) Log(LogLevel::kWarning, Cat("service ", Quote(target_.service), ": ", problem));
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

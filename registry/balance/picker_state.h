// The strategies: from a roster to one choice.
#pragma once

#include <algorithm>
#include <span>
#include <utility>

#include "absl/random/random.h"
#include "client/base/hash.h"
#include "registry/balance/roster.h"

namespace podreg::internal {

// Its own cache line, so that two threads' pickers never share one.
class alignas(64) PickerState {
 public:
  explicit PickerState(std::shared_ptr<SelectorState> selector)
      : selector_(std::move(selector)),
        strategy_(selector_->options.strategy),
        random_(absl::Uniform<uint64_t>(absl::BitGen())) {}

  bool IsCurrent() const {
    return roster_ && roster_->snapshot.IsCurrent() && selector_->EjectionsHold(*roster_);
  }

  // It must have a roster.
  Choice Pick(std::string_view key, std::span<const Node> tried) {
    const Candidate& chosen =
        tried.empty() ? ChooseAmong(roster_->groups, key) : ChooseUntried(key, tried);
    return {roster_, chosen, strategy_ == Strategy::kLeastInFlight};
  }

  SelectorState& selector() const { return *selector_; }

  void Adopt(std::shared_ptr<const Roster> roster) {
    if (roster == roster_) return;
    // Clients that start together must not all begin with the same node.
    while (turns_.size() < roster->groups.size())
      turns_.push_back(Below(roster->groups[turns_.size()].active.size()));
    // A reference count of this picker's own, so that its choices do not contend with another's.
    struct alignas(64) Holder {
      std::shared_ptr<const Roster> roster;
    };
    const auto holder = std::make_shared<Holder>(Holder{std::move(roster)});
    roster_ = {holder, holder->roster.get()};
  }

 private:
  static constexpr uint64_t kGoldenRatio = 0x9e3779b97f4a7c15U;

  const Candidate& ChooseAmong(const std::vector<RosterGroup>& groups, std::string_view key) {
    const size_t group = groups.size() == 1 ? 0 : ChooseGroup(groups, key);
    return Choose(groups[group].active, key, turns_[group]);
  }

  size_t ChooseGroup(const std::vector<RosterGroup>& groups, std::string_view key) {
    // Steps of the golden ratio spread round robin's calls evenly over any shares.
    uint64_t bits = group_turn_ += kGoldenRatio;
    if (strategy_ == Strategy::kConsistentHash) {
      bits = Scramble(StableHash(key) + kGoldenRatio);
    } else if (strategy_ != Strategy::kRoundRobin) {
      bits = Random();
    }
    double total = 0;
    for (const RosterGroup& group : groups) total += group.share;
    double point = Fraction(bits) * total;
    size_t index = 0;
    while (index + 1 < groups.size() && point >= groups[index].share)
      point -= groups[index++].share;
    return index;
  }

  const Candidate& ChooseUntried(std::string_view key, std::span<const Node> tried) {
    const auto untried = [&](const Candidate& one) {
      return std::ranges::none_of(tried, [&](const Node& node) {
        return node.id == one.node->id && node.address == one.node->address;
      });
    };
    std::vector<RosterGroup> rest;
    for (const RosterGroup& group : roster_->groups) {
      const bool any_active = std::ranges::any_of(group.active, untried);
      RosterGroup left{.share = group.share};
      for (const Candidate& one : any_active ? group.active : group.standing_by) {
        if (untried(one)) Append(one, left.active);
      }
      if (!left.active.empty()) rest.push_back(std::move(left));
    }
    if (rest.empty()) return ChooseAmong(roster_->groups, key);
    // A retry must not move the turns, or the failing node would come up more often.
    const std::vector<size_t> turns = turns_;
    const uint64_t group_turn = std::exchange(group_turn_, Random());
    for (size_t group = 0; group < rest.size(); ++group)
      turns_[group] = Below(rest[group].active.size());
    const Node* node = ChooseAmong(rest, key).node;
    turns_ = turns;
    group_turn_ = group_turn;
    return InRoster(node);
  }

  const Candidate& InRoster(const Node* node) const {
    for (size_t group = 0;; ++group) {
      for (const auto* list :
           {&roster_->groups[group].active, &roster_->groups[group].standing_by}) {
        const auto found = std::ranges::find(*list, node, &Candidate::node);
        if (found != list->end()) return *found;
      }
    }
  }

  const Candidate& Choose(const std::vector<Candidate>& all, std::string_view key, size_t& turn) {
    switch (strategy_) {
      case Strategy::kRandom: return all[Below(all.size())];
      case Strategy::kWeighted: return Weighted(all);
      case Strategy::kLeastInFlight: return LessBusyOfTwo(all);
      case Strategy::kConsistentHash: return Rendezvous(all, key);
      case Strategy::kRoundRobin: break;
    }
    if (++turn >= all.size()) turn = 0;
    return all[turn];
  }

  const Candidate& Weighted(const std::vector<Candidate>& all) {
    const double point = Fraction(Random()) * all.back().total_weight;
    const auto found = std::ranges::upper_bound(all, point, {}, &Candidate::total_weight);
    return found == all.end() ? all.back() : *found;
  }

  const Candidate& LessBusyOfTwo(const std::vector<Candidate>& all) {
    const size_t first = Below(all.size());
    const Candidate& a = all[first];
    const Candidate& b = all[(first + 1 + Below(all.size() - 1)) % all.size()];
    return b.history->in_flight < a.history->in_flight ? b : a;
  }

  // Each key ranks the nodes and takes its highest, so a change moves only that node's keys.
  static const Candidate& Rendezvous(const std::vector<Candidate>& all, std::string_view key) {
    const uint64_t hash = StableHash(key);
    return *std::ranges::max_element(
        all, {}, [hash](const Candidate& one) { return Scramble(hash ^ one.hash); });
  }

  // SplitMix64: a pick has a budget of nanoseconds, and Abseil's generator is cryptographic.
  uint64_t Random() { return Scramble(random_ += kGoldenRatio); }
  static double Fraction(uint64_t bits) { return static_cast<double>(bits >> 11U) * 0x1p-53; }
  size_t Below(size_t bound) { return static_cast<size_t>(((Random() >> 32U) * bound) >> 32U); }

  const std::shared_ptr<SelectorState> selector_;
  const Strategy strategy_;
  std::shared_ptr<const Roster> roster_;
  uint64_t random_;
  uint64_t group_turn_ = Random();
  // One for each group.
  std::vector<size_t> turns_;
};

}  // namespace podreg::internal

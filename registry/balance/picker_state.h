// The strategies: from a roster to one choice.
#pragma once

#include <algorithm>
#include <span>
#include <utility>

#include "absl/random/random.h"
#include "client/base/hash.h"
#include "registry/balance/selector_state.h"

namespace podreg::internal {

// A picker's own reference to a candidate, so that its choices share no count with another's.
struct Hold {
  std::shared_ptr<SelectorState> selector;
  std::shared_ptr<const Candidate> candidate;
};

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
  absl::StatusOr<Choice> Pick(std::string_view key, std::span<const Node> tried) {
    if (roster_->groups.empty()) return absl::FailedPreconditionError(selector_->none_matches);
    return tried.empty() ? ChoiceOf(ChooseAmong(roster_->groups, key)) : ChooseUntried(key, tried);
  }

  SelectorState& selector() const { return *selector_; }

  void Adopt(std::shared_ptr<const Roster> roster) {
    if (roster == roster_) return;
    // Clients that start together must not all begin with the same node.
    while (turns_.size() < roster->groups.size())
      turns_.push_back(Below(roster->groups[turns_.size()].active.size()));
    roster_ = std::move(roster);
  }

 private:
  static constexpr uint64_t kGoldenRatio = 0x9e3779b97f4a7c15U;

  Choice ChoiceOf(const Seat& seat) {
    if (seat.number >= holds_.size()) holds_.resize(seat.number + 1);
    std::shared_ptr<const Hold>& hold = holds_[seat.number];
    if (!hold || hold->candidate != seat.candidate)
      hold = std::make_shared<const Hold>(Hold{selector_, seat.candidate});
    return {hold, roster_->generation, strategy_ == Strategy::kLeastInFlight};
  }

  const Seat& ChooseAmong(const std::vector<RosterGroup>& groups, std::string_view key) {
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

  Lineup Without(const Lineup& all, std::span<const Node> tried) const {
    std::vector<uint64_t> hashes;
    for (const Node& node : tried) hashes.push_back(HashForRank(node.id));
    const auto was_tried = [&](const Seat& seat) {
      return std::ranges::find(hashes, seat.hash) != hashes.end() &&
             std::ranges::any_of(tried, [&](const Node& node) {
               return node.id == seat.candidate->node.id &&
                      node.address == seat.candidate->node.address;
             });
    };
    Lineup rest;
    for (const Lineup::Row& row : all.rows()) {
      ChunkedList<Seat>::Chunk seats = row.seats;
      if (std::ranges::any_of(*seats, was_tried)) {
        auto untried = std::make_shared<std::vector<Seat>>(*seats);
        std::erase_if(*untried, was_tried);
        seats = std::move(untried);
      }
      if (!seats->empty()) rest.Append(std::move(seats), strategy_ == Strategy::kWeighted);
    }
    return rest;
  }

  Choice ChooseUntried(std::string_view key, std::span<const Node> tried) {
    std::vector<RosterGroup> rest;
    for (const RosterGroup& group : roster_->groups) {
      Lineup left = Without(group.active, tried);
      if (left.empty()) left = Without(group.standing_by, tried);
      if (!left.empty()) rest.push_back({.share = group.share, .active = std::move(left)});
    }
    if (rest.empty()) return ChoiceOf(ChooseAmong(roster_->groups, key));
    // A retry must not move the turns, or the failing node would come up more often.
    const std::vector<size_t> turns = turns_;
    const uint64_t group_turn = std::exchange(group_turn_, Random());
    for (size_t group = 0; group < rest.size(); ++group)
      turns_[group] = Below(rest[group].active.size());
    const Seat& chosen = ChooseAmong(rest, key);
    turns_ = turns;
    group_turn_ = group_turn;
    return ChoiceOf(chosen);
  }

  const Seat& Choose(const Lineup& all, std::string_view key, size_t& turn) {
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

  const Seat& Weighted(const Lineup& all) {
    const double point = Fraction(Random()) * all.total_weight();
    const auto& rows = all.rows();
    const auto row = std::ranges::upper_bound(rows.begin(), rows.end() - 1, point, {},
                                              &Lineup::Row::total_weight);
    double reached = row == rows.begin() ? 0 : row[-1].total_weight;
    for (const Seat& seat : *row->seats) {
      reached += seat.weight;
      if (point < reached) return seat;
    }
    return row->seats->back();
  }

  const Seat& LessBusyOfTwo(const Lineup& all) {
    const size_t first = Below(all.size());
    const Seat& a = all[first];
    const Seat& b = all[(first + 1 + Below(all.size() - 1)) % all.size()];
    return b.candidate->history->in_flight < a.candidate->history->in_flight ? b : a;
  }

  // Each key ranks the nodes and takes its highest, so a change moves only that node's keys. A
  // rank is Scramble of the two stable hashes' XOR; most nodes need only its middle step.
  static const Seat& Rendezvous(const Lineup& all, std::string_view key) {
    constexpr uint64_t kTopBits = ~uint64_t{0} << 33U;
    const uint64_t hash = HashForRank(key);
    const Seat* best = &all[0];
    uint64_t highest = 0;
    uint64_t bar = 0;
    for (const Lineup::Row& row : all.rows()) {
      for (const Seat& seat : *row.seats) {
        const uint64_t mixed = ScrambleMiddle(hash ^ seat.hash);
        if (mixed < bar || ScrambleLast(mixed) <= highest) [[likely]]
          continue;
        highest = ScrambleLast(mixed);
        bar = highest & kTopBits;
        best = &seat;
      }
    }
    return *best;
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
  // By the seat's number, each from its first pick.
  std::vector<std::shared_ptr<const Hold>> holds_;
};

}  // namespace podreg::internal

// The strategies: from a table to one choice.
#pragma once

#include <algorithm>
#include <span>
#include <utility>

#include "absl/random/random.h"
#include "client/base/hash.h"
#include "registry/balance/selector_state.h"

namespace podreg::internal {

// A picker's own reference to a node, so that its choices share no count with another's.
struct NodeHandle {
  std::shared_ptr<SelectorState> selector;
  std::shared_ptr<const TrackedNode> tracked;
};

// Its own cache line, so that two threads' pickers never share one.
class alignas(64) PickerState {
 public:
  explicit PickerState(std::shared_ptr<SelectorState> selector)
      : selector_(std::move(selector)),
        strategy_(selector_->options.strategy),
        random_(absl::Uniform<uint64_t>(absl::BitGen())) {}

  bool IsCurrent() const {
    return table_ && table_->snapshot.IsCurrent() && selector_->EjectionsHold(*table_);
  }

  // It must have a table.
  absl::StatusOr<Choice> Pick(std::string_view key, std::span<const Node> tried) {
    if (table_->groups.empty()) return absl::FailedPreconditionError(selector_->none_matches);
    return tried.empty() ? ChoiceOf(ChooseAmong(table_->groups, key)) : ChooseUntried(key, tried);
  }

  SelectorState& selector() const { return *selector_; }

  void Adopt(std::shared_ptr<const PickTable> table) {
    if (table == table_) return;
    // Clients that start together must not all begin with the same node.
    while (turns_.size() < table->groups.size())
      turns_.push_back(Below(table->groups[turns_.size()].active.size()));
    table_ = std::move(table);
  }

 private:
  static constexpr uint64_t kGoldenRatio = 0x9e3779b97f4a7c15U;

  Choice ChoiceOf(const Candidate& chosen) {
    if (chosen.number >= handles_.size()) handles_.resize(chosen.number + 1);
    std::shared_ptr<const NodeHandle>& handle = handles_[chosen.number];
    if (!handle || handle->tracked != chosen.tracked) {
      handle = std::make_shared<const NodeHandle>(NodeHandle{selector_, chosen.tracked});
    }
    return {handle, strategy_ == Strategy::kLeastInFlight};
  }

  const Candidate& ChooseAmong(const std::vector<CandidateGroup>& groups, std::string_view key) {
    const size_t group = groups.size() == 1 ? 0 : ChooseGroup(groups, key);
    return Choose(groups[group].active, key, turns_[group]);
  }

  size_t ChooseGroup(const std::vector<CandidateGroup>& groups, std::string_view key) {
    // Steps of the golden ratio spread round robin's calls evenly over any shares.
    uint64_t bits = group_turn_ += kGoldenRatio;
    if (strategy_ == Strategy::kConsistentHash) {
      bits = Scramble(StableHash(key) + kGoldenRatio);
    } else if (strategy_ != Strategy::kRoundRobin) {
      bits = Random();
    }
    double total = 0;
    for (const CandidateGroup& group : groups) total += group.share;
    double point = Fraction(bits) * total;
    size_t index = 0;
    while (index + 1 < groups.size() && point >= groups[index].share)
      point -= groups[index++].share;
    return index;
  }

  CandidateList Without(const CandidateList& all, std::span<const Node> tried) const {
    std::vector<uint64_t> hashes;
    for (const Node& node : tried) hashes.push_back(HashForRank(node.id));
    const auto was_tried = [&](const Candidate& candidate) {
      return std::ranges::find(hashes, candidate.hash) != hashes.end() &&
             std::ranges::any_of(tried, [&](const Node& node) {
               return node.id == candidate.tracked->node.id &&
                      node.address == candidate.tracked->node.address;
             });
    };
    CandidateList rest;
    for (const CandidateList::Row& row : all.rows()) {
      ChunkedList<Candidate>::Chunk candidates = row.candidates;
      if (std::ranges::any_of(*candidates, was_tried)) {
        auto untried = std::make_shared<std::vector<Candidate>>(*candidates);
        std::erase_if(*untried, was_tried);
        candidates = std::move(untried);
      }
      if (!candidates->empty()) rest.Append(std::move(candidates), row.weight);
    }
    return rest;
  }

  Choice ChooseUntried(std::string_view key, std::span<const Node> tried) {
    std::vector<CandidateGroup> rest;
    for (const CandidateGroup& group : table_->groups) {
      CandidateList left = Without(group.active, tried);
      if (left.empty()) left = Without(group.standing_by, tried);
      if (!left.empty()) rest.push_back({.share = group.share, .active = std::move(left)});
    }
    if (rest.empty()) return ChoiceOf(ChooseAmong(table_->groups, key));
    // A retry must not move the turns, or the failing node would come up more often.
    const std::vector<size_t> turns = turns_;
    const uint64_t group_turn = std::exchange(group_turn_, Random());
    for (size_t group = 0; group < rest.size(); ++group)
      turns_[group] = Below(rest[group].active.size());
    const Candidate& chosen = ChooseAmong(rest, key);
    turns_ = turns;
    group_turn_ = group_turn;
    return ChoiceOf(chosen);
  }

  const Candidate& Choose(const CandidateList& all, std::string_view key, size_t& turn) {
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

  const Candidate& Weighted(const CandidateList& all) {
    const double point = Fraction(Random()) * all.total_weight();
    const auto& rows = all.rows();
    const auto row = std::ranges::upper_bound(rows.begin(), rows.end() - 1, point, {},
                                              &CandidateList::Row::total_weight);
    const auto above = static_cast<size_t>((row->total_weight - point) / row->weight);
    return (*row->candidates)[std::min(above, row->candidates->size() - 1)];
  }

  const Candidate& LessBusyOfTwo(const CandidateList& all) {
    const size_t first = Below(all.size());
    const Candidate& a = all[first];
    const Candidate& b = all[(first + 1 + Below(all.size() - 1)) % all.size()];
    return b.tracked->history->in_flight < a.tracked->history->in_flight ? b : a;
  }

  // Each key ranks the nodes and takes its highest, so a change moves only that node's keys. A
  // rank is Scramble of the two stable hashes' XOR; most nodes need only its middle step.
  static const Candidate& Rendezvous(const CandidateList& all, std::string_view key) {
    constexpr uint64_t kTopBits = ~uint64_t{0} << 33U;
    const uint64_t hash = HashForRank(key);
    const Candidate* best = &all[0];
    uint64_t highest = 0;
    uint64_t bar = 0;
    for (const CandidateList::Row& row : all.rows()) {
      for (const Candidate& candidate : *row.candidates) {
        const uint64_t mixed = ScrambleMiddle(hash ^ candidate.hash);
        if (mixed < bar || ScrambleLast(mixed) <= highest) [[likely]]
          continue;
        highest = ScrambleLast(mixed);
        bar = highest & kTopBits;
        best = &candidate;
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
  std::shared_ptr<const PickTable> table_;
  uint64_t random_;
  uint64_t group_turn_ = Random();
  // One for each group.
  std::vector<size_t> turns_;
  // By the candidate's number, each from its first pick.
  std::vector<std::shared_ptr<const NodeHandle>> handles_;
};

}  // namespace podreg::internal

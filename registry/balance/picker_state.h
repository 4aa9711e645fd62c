// The strategies: from a table to one choice.
#pragma once

#include <algorithm>
#include <cmath>
#include <limits>
#include <map>
#include <span>
#include <utility>

#include "absl/random/random.h"
#include "client/base/hash.h"
#include "registry/balance/retries.h"
#include "registry/balance/selector_state.h"

namespace podreg::internal {

// A picker's own reference to a node, so that its choices share no count with another's.
struct NodeHandle {
  std::shared_ptr<SelectorState> selector;
  std::shared_ptr<const TrackedNode> tracked;
  // Null if calls are not counted.
  std::shared_ptr<CallCounter> counter;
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
    if (table_->groups.empty()) return absl::Status(table_->error_code, table_->error);
    return tried.empty() ? ChoiceOf(ChooseAmong(table_->groups, key)) : ChooseUntried(key, tried);
  }

  SelectorState& selector() const { return *selector_; }

  void Adopt(std::shared_ptr<const PickTable> table) {
    if (table == table_) return;
    // Clients that start together must not all begin with the same node.
    while (turns_.size() < table->groups.size())
      turns_.push_back(AnyTurn(table->groups[turns_.size()].active));
    table_ = std::move(table);
    counters_.clear();
  }

 private:
  static constexpr uint64_t kGoldenRatio = 0x9e3779b97f4a7c15U;

  Choice ChoiceOf(const Candidate& chosen) {
    if (chosen.number >= handles_.size()) handles_.resize(chosen.number + 1);
    std::shared_ptr<const NodeHandle>& handle = handles_[chosen.number];
    if (!handle || handle->tracked != chosen.tracked) [[unlikely]]
      handle = NewHandle(chosen.tracked);
    return {handle, strategy_ == Strategy::kLeastInFlight};
  }

  std::shared_ptr<const NodeHandle> NewHandle(const std::shared_ptr<const TrackedNode>& tracked) {
    std::shared_ptr<CallCounter>& counter = counters_[tracked->entry->version];
    if (!counter) counter = selector_->NewCounter(*tracked->entry);
    return std::make_shared<const NodeHandle>(NodeHandle{selector_, tracked, counter});
  }

  const Candidate& ChooseAmong(const std::vector<CandidateGroup>& groups, std::string_view key) {
    const size_t group = groups.size() == 1 ? 0 : ChooseGroup(groups, key, group_turn_);
    return Choose(groups[group].active, key, turns_[group]);
  }

  size_t ChooseGroup(const std::vector<CandidateGroup>& groups, std::string_view key,
                     uint64_t& turn) {
    // Steps of the golden ratio spread round robin's calls evenly over any parts.
    uint64_t bits = turn += kGoldenRatio;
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

  Choice ChooseUntried(std::string_view key, std::span<const Node> tried) {
    const std::vector<CandidateGroup> next = GroupsForRetry(*table_, tried);
    if (next.empty()) return ChoiceOf(ChooseAmong(table_->groups, key));
    // A retry must not move the turns, or the failing node would come up more often.
    uint64_t turn = Random();
    const CandidateGroup& group = next[ChooseGroup(next, key, turn)];
    turn = AnyTurn(group.active);
    return ChoiceOf(Choose(group.active, key, turn));
  }

  const Candidate& Choose(const CandidateList& all, std::string_view key, uint64_t& turn) {
    switch (strategy_) {
      case Strategy::kRandom: return *all.At(Fraction(Random())).first;
      case Strategy::kLeastInFlight: return LessBusyOfTwo(all);
      case Strategy::kConsistentHash: return Rendezvous(all, key);
      case Strategy::kRoundRobin: break;
    }
    if (!all.even()) return *all.At(Fraction(++turn * kGoldenRatio)).first;
    if (++turn >= all.size()) turn = 0;
    return all[turn];
  }

  uint64_t AnyTurn(const CandidateList& all) { return all.even() ? Below(all.size()) : Random(); }

  const Candidate& LessBusyOfTwo(const CandidateList& all) {
    const auto in_flight = [](const Candidate& one) {
      return one.tracked->history->in_flight.load();
    };
    if (all.even()) {
      const size_t first = Below(all.size());
      const Candidate& a = all[first];
      const Candidate& b = all[(first + 1 + Below(all.size() - 1)) % all.size()];
      return in_flight(b) < in_flight(a) ? b : a;
    }
    const auto [a, weight_of_a] = all.At(Fraction(Random()));
    const auto [b, weight_of_b] = all.At(Fraction(Random()));
    return in_flight(*b) * weight_of_a < in_flight(*a) * weight_of_b ? *b : *a;
  }

  // Each key ranks the nodes and takes its highest, so a change moves only that node's keys. A
  // rank is Scramble of the two stable hashes' XOR; most nodes need only its middle step.
  static std::pair<const Candidate*, uint64_t> Highest(std::span<const CandidateList::Row> rows,
                                                       uint64_t hash) {
    constexpr uint64_t kTopBits = ~uint64_t{0} << 33U;
    const Candidate* best = &rows.front().candidates->front();
    uint64_t highest = 0;
    uint64_t bar = 0;
    for (const CandidateList::Row& row : rows) {
      for (const Candidate& candidate : *row.candidates) {
        const uint64_t mixed = ScrambleMiddle(hash ^ candidate.hash);
        if (mixed < bar || ScrambleLast(mixed) <= highest) [[likely]]
          continue;
        highest = ScrambleLast(mixed);
        bar = highest & kTopBits;
        best = &candidate;
      }
    }
    return {best, highest};
  }

  // Of the ranks taken as fractions, the highest log(rank) / weight wins in proportion to its
  // weight.
  static const Candidate& Rendezvous(const CandidateList& all, std::string_view key) {
    const uint64_t hash = HashForRank(key);
    if (all.even()) return *Highest(all.rows(), hash).first;
    const Candidate* best = &all[0];
    double best_score = -std::numeric_limits<double>::infinity();
    for (const CandidateList::Row& row : all.rows()) {
      const auto [candidate, rank] = Highest({&row, 1}, hash);
      const double score = std::log(Fraction(rank)) / row.weight;
      if (score > best_score) std::tie(best, best_score) = std::pair(candidate, score);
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
  std::vector<uint64_t> turns_;
  // By the candidate's number, each from its first pick.
  std::vector<std::shared_ptr<const NodeHandle>> handles_;
  // By version, for the handles that are made from this table.
  std::map<std::string, std::shared_ptr<CallCounter>> counters_;
};

}  // namespace podreg::internal

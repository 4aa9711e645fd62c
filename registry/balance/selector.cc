#include "podreg/registry/selector.h"

#include <algorithm>

#include "absl/random/random.h"
#include "client/base/hash.h"
#include "client/base/mutex.h"
#include "client/base/status.h"
#include "registry/balance/roster.h"

namespace podreg {
namespace internal {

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
  Choice Pick(std::string_view key) {
    return {roster_, Choose(roster_->candidates, key), strategy_ == Strategy::kLeastInFlight};
  }

  SelectorState& selector() const { return *selector_; }

  void Adopt(std::shared_ptr<const Roster> roster) {
    if (roster == roster_) return;
    // Clients that start together must not all begin with the same node.
    if (!roster_) turn_ = Below(roster->candidates.size());
    // A reference count of this picker's own, so that its choices do not contend with another's.
    struct alignas(64) Holder {
      std::shared_ptr<const Roster> roster;
    };
    const auto holder = std::make_shared<Holder>(Holder{std::move(roster)});
    roster_ = {holder, holder->roster.get()};
  }

 private:
  const Candidate& Choose(const std::vector<Candidate>& all, std::string_view key) {
    switch (strategy_) {
      case Strategy::kRandom: return all[Below(all.size())];
      case Strategy::kWeighted: return Weighted(all);
      case Strategy::kLeastInFlight: return LessBusyOfTwo(all);
      case Strategy::kConsistentHash: return Rendezvous(all, key);
      case Strategy::kRoundRobin: break;
    }
    if (++turn_ >= all.size()) turn_ = 0;
    return all[turn_];
  }

  const Candidate& Weighted(const std::vector<Candidate>& all) {
    const double point = static_cast<double>(Random() >> 11U) * 0x1p-53 * all.back().total_weight;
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
  uint64_t Random() { return Scramble(random_ += 0x9e3779b97f4a7c15U); }
  size_t Below(size_t bound) { return static_cast<size_t>(((Random() >> 32U) * bound) >> 32U); }

  const std::shared_ptr<SelectorState> selector_;
  const Strategy strategy_;
  std::shared_ptr<const Roster> roster_;
  size_t turn_ = 0;
  uint64_t random_;
};

}  // namespace internal

Choice::Choice(std::shared_ptr<const internal::Roster> roster, const internal::Candidate& candidate,
               bool counted)
    : roster_(std::move(roster)), candidate_(&candidate), node_(candidate.node), counted_(counted) {
  if (counted_) ++candidate_->history->in_flight;
}

Choice& Choice::operator=(Choice&& other) noexcept {
  Choice taken(std::move(other));
  std::swap(roster_, taken.roster_);
  std::swap(candidate_, taken.candidate_);
  std::swap(node_, taken.node_);
  std::swap(counted_, taken.counted_);
  return *this;
}

Choice::~Choice() {
  if (roster_ && counted_) --candidate_->history->in_flight;
}

const Service& Choice::service() const { return *candidate_->service; }
void Choice::ReportSuccess() const { roster_->selector->NoteSuccess(*candidate_->history); }
void Choice::ReportFailure() const { roster_->selector->NoteFailure(*candidate_->history); }

Picker::Picker(std::shared_ptr<internal::SelectorState> selector)
    : state_(std::make_unique<internal::PickerState>(std::move(selector))) {}
Picker::Picker(Picker&& other) noexcept = default;
Picker& Picker::operator=(Picker&& other) noexcept = default;
Picker::~Picker() = default;

absl::StatusOr<Choice> Picker::Pick(std::string_view key) {
  if (!state_) return absl::CancelledError("the picker was moved");
  if (!state_->IsCurrent()) {
    PODREG_ASSIGN_OR_RETURN(auto roster, state_->selector().CurrentRoster());
    state_->Adopt(std::move(roster));
  }
  return state_->Pick(key);
}

struct Selector::Shared {
  explicit Shared(std::shared_ptr<internal::SelectorState> selector)
      : picker(selector), state(std::move(selector)) {}

  internal::Mutex mutex;
  internal::PickerState picker ABSL_GUARDED_BY(mutex);
  const std::shared_ptr<internal::SelectorState> state;
};

absl::StatusOr<Selector> Selector::Create(std::shared_ptr<Registry> registry, std::string service,
                                          const SelectorOptions& options) {
  if (!registry || !options.clock || service.empty()) {
    return internal::Invalid("a selector needs a registry, a service's name and a clock");
  }
  if (options.failures_to_eject < 1 || options.min_ejection <= Duration::zero() ||
      options.max_ejection < options.min_ejection) {
    return internal::Invalid(
        "failures_to_eject and min_ejection must be positive, and max_ejection at least as long");
  }
  return Selector(std::make_shared<Shared>(
      std::make_shared<internal::SelectorState>(std::move(registry), std::move(service), options)));
}

absl::StatusOr<Choice> Selector::Pick(std::string_view key) const {
  Shared& shared = *shared_;
  internal::MutexLock lock(shared.mutex);
  if (!shared.picker.IsCurrent()) {
    // A lookup may block, and other threads must not queue up behind it.
    lock.Unlock();
    PODREG_ASSIGN_OR_RETURN(auto roster, shared.state->CurrentRoster());
    lock.Lock();
    shared.picker.Adopt(std::move(roster));
  }
  return shared.picker.Pick(key);
}

Picker Selector::NewPicker() const { return Picker(shared_->state); }

}  // namespace podreg

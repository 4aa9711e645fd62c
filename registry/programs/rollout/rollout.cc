#include "registry/programs/rollout/rollout.h"

#include <algorithm>
#include <cmath>
#include <deque>
#include <set>

#include "absl/time/time.h"
#include "client/base/status.h"
#include "client/base/worker.h"
#include "registry/format/values.h"
#include "registry/policy/objections.h"
#include "registry/programs/common/parts.h"
#include "registry/programs/rollout/check.h"
#include "registry/programs/rollout/meter.h"
#include "registry/programs/rollout/progress.h"
#include "registry/programs/rollout/steering.h"

namespace podreg::rollout {
namespace {

using internal::Cat;
using internal::Invalid;
using internal::Quote;

// For a new share to reach the callers, and their reports to come back: as a rule, and at worst.
constexpr Duration kUsualLag = std::chrono::seconds(2);
constexpr Duration kSettling = std::chrono::seconds(10);
// For podregd to hear of a write.
constexpr Duration kWatchLag(200);
// In percent. Other shares in the split may leave the version a little more than it asks.
constexpr double kMostAboveFirstStep = 10;

std::string Spelled(Duration time) {
  return absl::FormatDuration(
      absl::Trunc(absl::FromChrono(time), absl::Milliseconds(time < kSettling ? 100 : 1000)));
}

class Rollout {
 public:
  Rollout(Registry& registry, Meter meter, std::string service, std::string version,
          const Policy& stored, const RolloutOptions& options, std::stop_token stop)
      : registry_(registry),
        service_(std::move(service)),
        version_(std::move(version)),
        options_(options),
        stop_(std::move(stop)),
        meter_(std::move(meter)),
        steering_(registry, service_, version_, stored),
        progress_(options.json) {}

  // `pods` are from ReadStored.
  absl::Status Run(const Snapshot& pods) {
    const Place found = steering_.place();
    if (found.is_aborted && !options_.again)
      return Invalid(Name(), " is aborted; to roll it out once more, give --again");
    // With no pod, what the policy says of it is left over from an earlier release.
    const bool is_under_way = !found.is_aborted && program::PartsOf(pods).contains(version_);
    if (is_under_way && found.is_promoted) return Promoted("it is promoted already");
    const bool resumes = is_under_way && found.share > 0;
    if (!resumes) PODREG_RETURN_IF_ERROR(StartAtZero(pods));
    Look();
    if (resumes) {
      Say("resumed", Cat(Name(), " has this share already"));
      PODREG_RETURN_IF_ERROR(Hold());
    }
    for (const double step : options_.steps) {
      if (resumes && step <= found.share) continue;
      PODREG_RETURN_IF_ERROR(Reach(step, [&] { return steering_.SetShare(step); }));
      internal::Sleep(*RealClock(), kWatchLag, stop_);
      Look();
      evidence_ = AtNextStep(evidence_);
      Say("step", Cat(Name(), " has the share ", step, "%"));
      PODREG_RETURN_IF_ERROR(Hold());
    }
    PODREG_RETURN_IF_ERROR(Reach(100, [&] { return steering_.Promote(); }));
    return Promoted("it has passed every step");
  }

  bool was_promoted_by_another() const { return steering_.interference() == kPromotedIt; }

 private:
  std::string Name() const { return Cat("version ", Quote(version_), " of ", Quote(service_)); }
  double Share() const {
    const Place& place = steering_.place();
    if (place.is_aborted) return 0;
    return place.is_promoted ? 100 : place.share.value_or(100 * part_.planned);
  }
  void Say(std::string_view event, const std::string& text) {
    progress_.Say(event, Share(), text + RealPart(), evidence_);
  }
  // Empty while the plan gives the version just its share.
  std::string RealPart() const {
    const bool differs = has_view_ && steering_.Matches(program::PolicyOf(snapshot_)) &&
                         part_.serves && std::abs((100 * part_.planned) - Share()) >= 1;
    return differs ? Cat(" (the plan gives it ", internal::Percent(part_.planned), ")") : "";
  }

  absl::Status Promoted(const char* why) {
    Say("promoted", Cat(Name(), ": ", why));
    return absl::OkStatus();
  }

  absl::Status StartAtZero(const Snapshot& pods) {
    const double step = options_.steps.front();
    const double part = 100 * program::PartsOf(AtShare(pods, step))[version_].planned;
    // It is the stable version, or a rolling update to it is half done.
    if (part > step + kMostAboveFirstStep) {
      return Invalid("at a share of ", step, "%, ", Name(), " would get ",
                     internal::Percent(part / 100),
                     " of the calls, as no other version can take the rest; check the version, and "
                     "see podreg route");
    }
    return steering_.place().share == 0 ? absl::OkStatus() : steering_.SetShare(0);
  }

  Snapshot AtShare(const Snapshot& snapshot, double share) const {
    auto policy = std::make_shared<Policy>(program::PolicyOf(snapshot));
    policy->split[version_] = share;
    policy->aborted.erase(version_);
    policy->retired.erase(version_);
    if (policy->promoted == version_) policy->promoted.reset();
    return internal::SnapshotControl::Under(snapshot, std::move(policy));
  }

  // Why the load limit would cut the version at that share, or nothing.
  std::string CutAt(double share) const {
    const Snapshot then = AtShare(snapshot_, share);
    const Plan plan = internal::PlanAtAnyPort(program::PolicyOf(then), then);
    const auto own = std::ranges::find(plan.groups, version_, &PlanGroup::version);
    return own != plan.groups.end() && internal::IsCut(*own) ? internal::DescribeCut(*own, plan)
                                                             : "";
  }

  // Makes the change that gives the version `share`, once nothing speaks against it.
  absl::Status Reach(double share, const std::function<absl::Status()>& change) {
    const auto obstacle = [&]() -> absl::StatusOr<std::string> {
      if (!blindness_.empty()) return blindness_;
      if (!part_.serves) return Cat(Name(), " has no live node");
      if (std::string cut = CutAt(share); !cut.empty()) return Cat("for ", share, "%: ", cut);
      absl::Status changed = change();
      if (changed.ok() || absl::IsInvalidArgument(changed) || internal::IsTransient(changed))
        return std::string(changed.message());
      return changed;
    };
    return Await("waiting", Cat("it could not go on to ", share, "%"), After(options_.timeout),
                 obstacle);
  }

  absl::Status Hold() {
    Check check(options_.check, {.env = {{"PODREG_SERVICE", service_},
                                         {"PODREG_VERSION", version_},
                                         {"PODREG_SHARE", Cat(Share())}}});
    Deadline in_force_at = kNoDeadline;
    bool has_own_counts = false;
    const Duration hold = std::max(options_.hold, kUsualLag);
    const auto obstacle = [&]() -> absl::StatusOr<std::string> {
      if (!blindness_.empty()) return blindness_;
      if (!is_in_force_) return "podregd does not have this share yet";
      if (!part_.serves) return Cat(Name(), " has no live node");
      const Deadline now = RealClock()->Now();
      in_force_at = std::min(in_force_at, now);
      // Calls from before the step must not pass it.
      if (now >= After(kUsualLag, in_force_at) && !std::exchange(has_own_counts, true))
        evidence_ = AtNextStep(evidence_);
      if (now < After(hold, in_force_at)) return Cat("for ", Spelled(hold));
      if (Judge(evidence_, options_.min_calls) != Verdict::kNoWorse)
        return Cat("for more calls to the version (--min-calls ", options_.min_calls, ")");
      return check.Poll();
    };
    PODREG_RETURN_IF_ERROR(Await("holding", Cat("the step of ", Share(), "% has not passed"),
                                 After(std::max(options_.timeout, hold + (2 * kUsualLag))),
                                 obstacle));
    Say("passed", Counts(evidence_, version_));
    return absl::OkStatus();
  }

  // Watches and judges until `obstacle` gives none. An error ends the rollout.
  absl::Status Await(std::string_view event, const std::string& if_late, Deadline deadline,
                     const std::function<absl::StatusOr<std::string>()>& obstacle) {
    for (;; Look()) {
      PODREG_RETURN_IF_ERROR(WhyStopped());
      const Verdict verdict = Judge(evidence_, options_.min_calls);
      if (verdict == Verdict::kFailsMore) return Abort("it fails clearly more often than the rest");
      if (verdict == Verdict::kGetsLess)
        return Abort("it gets clearly less than its part, as when it is unreachable or ejected");
      const absl::StatusOr<std::string> why = obstacle();
      PODREG_RETURN_IF_ERROR(WhyStopped());
      if (!why.ok() || why->empty()) return why.status();
      if (RealClock()->Now() >= deadline)
        return Abort(
            Cat(if_late, " within ", Spelled(options_.timeout), " (", event, ": ", *why, ")"));
      const bool has_calls = (evidence_.version + evidence_.rest).calls() > 0;
      if (progress_.IsDue(*why))
        Say(event, has_calls ? Cat(*why, "; ", Counts(evidence_, version_)) : *why);
      internal::Sleep(*RealClock(), kPollInterval, stop_);
    }
  }

  absl::Status WhyStopped() {
    if (const std::string& deed = steering_.interference(); !deed.empty()) {
      Say("stopped", Cat("someone else has ", deed));
      return absl::AbortedError(
          Cat("the rollout of ", Name(), " has stopped, as someone else has ", deed));
    }
    if (!stop_.stop_requested()) return absl::OkStatus();
    return absl::CancelledError(Cat("interrupted; ", Name(), " stays at ", Share(),
                                    "%, and the same command goes on from there"));
  }

  absl::Status Abort(const std::string& why) {
    Say("failed", Cat(why, "; ", Counts(evidence_, version_)));
    for (const Deadline deadline = After(options_.timeout);;) {
      // Nothing can speak for a version that does not serve.
      const absl::StatusOr<PolicyOutcome> outcome = steering_.Abort(has_view_ && !part_.serves);
      if (outcome.ok()) {
        Say("aborted", Name() + " gets no more calls");
        if (options_.on_abort) options_.on_abort(*outcome);
        return absl::AbortedError(Cat(Name(), " is aborted: ", why));
      }
      PODREG_RETURN_IF_ERROR(WhyStopped());
      const std::string trouble = Cat("it cannot be aborted: ", outcome.status().message());
      if (!internal::IsTransient(outcome.status()) || RealClock()->Now() >= deadline)
        return absl::AbortedError(
            Cat(Name(), " has failed, and stays at ", Share(), "%", RealPart(), ", as ", trouble));
      if (progress_.IsDue(trouble)) Say("waiting", trouble);
      internal::Sleep(*RealClock(), kPollInterval, stop_);
    }
  }

  // Takes the next sample, and podregd's view of the service.
  void Look() {
    const absl::StatusOr<Reading> reading = meter_.Read(stop_);
    const absl::StatusOr<Snapshot> found =
        reading.ok()
            ? registry_.GetForCalls(service_, {.deadline = After(kSettling), .stop = stop_})
            : reading.status();
    has_view_ = reading.ok() && (found.ok() || absl::IsNotFound(found.status()));
    snapshot_ = found.value_or(Snapshot());
    part_ = program::PartsOf(snapshot_)[version_];
    const Policy& policy = program::PolicyOf(snapshot_);
    is_in_force_ = found.ok() && steering_.Matches(policy);
    blindness_ = has_view_ ? policy.outdated : std::string(found.status().message());
    if (blindness_.empty()) blindness_ = reading->worst_gap;
    if (blindness_.empty() && !registry_.Health().synced()) blindness_ = "podregd's view is stale";
    if (!stop_.stop_requested() && (!is_in_force_ || !blindness_.empty()))
      steering_.Verify({.deadline = After(kSettling), .stop = stop_});
    const double due = LeastPartLately(blindness_.empty() ? part_.planned : 0);
    if (reading.ok()) Add(*reading, policy, due);
  }

  double LeastPartLately(double now) {
    parts_.emplace_back(RealClock()->Now(), now);
    while (parts_.size() > 1 && After(kSettling, parts_[1].first) < parts_.back().first)
      parts_.pop_front();
    return std::ranges::min(parts_, {}, [](const auto& one) { return one.second; }).second;
  }

  void Add(const Reading& reading, const Policy& policy, double due) {
    const auto rest_of = [&](const ByVersion& calls) {
      Outcomes rest;
      for (const auto& [version, outcomes] : calls) {
        if (version != version_ && !policy.aborted.contains(version)) rest += outcomes;
      }
      return rest;
    };
    if (!std::exchange(has_read_, true)) evidence_.earlier = rest_of(reading.earlier);
    const auto own_of = [&](const ByVersion& calls) {
      const auto own = calls.find(version_);
      // What an aborted version did must not be held against its next try.
      return own == calls.end() || steering_.place().is_aborted ? Outcomes() : own->second;
    };
    evidence_ =
        With(evidence_, {own_of(reading.calls), rest_of(reading.calls), due,
                         own_of(reading.filtered).calls(), rest_of(reading.filtered).calls()});
    for (const std::string& gap : reading.gaps) {
      if (gap != reading.worst_gap && warned_of_.insert(gap).second) Log(LogLevel::kWarning, gap);
    }
  }

  Registry& registry_;
  const std::string service_;
  const std::string version_;
  const RolloutOptions& options_;
  const std::stop_token stop_;
  Meter meter_;
  Steering steering_;
  Progress progress_;
  Evidence evidence_;
  bool has_read_ = false;
  std::set<std::string> warned_of_;
  // The version's planned part at each look of the last kSettling.
  std::deque<std::pair<Deadline, double>> parts_{{RealClock()->Now(), 0}};

  // These are as of the last look.
  bool has_view_ = false;
  Snapshot snapshot_;
  program::VersionPart part_;
  // Whether podregd has the version where the rollout put it.
  bool is_in_force_ = false;
  // Why no step may pass or begin, or empty.
  std::string blindness_;
};

absl::Status CheckOptions(const RolloutOptions& options) {
  if (options.steps.empty() || options.steps.front() <= 0 || options.steps.back() <= 1 ||
      std::ranges::adjacent_find(options.steps, std::greater_equal()) != options.steps.end())
    return Invalid("--steps are in percent, and must rise from above 0, as in 5,25,50,100");
  if (options.hold < options.timeout) return absl::OkStatus();
  return Invalid("no step could pass: --timeout must be longer than --hold, which is ",
                 Spelled(options.hold));
}

}  // namespace

absl::Status RollOut(Registry& registry, const RegistryOptions& options, const std::string& service,
                     const std::string& version, const RolloutOptions& rollout,
                     const std::stop_token& stop) {
  PODREG_RETURN_IF_ERROR(CheckOptions(rollout));
  PODREG_ASSIGN_OR_RETURN(Meter meter, Meter::Open(registry, options, service));
  PODREG_ASSIGN_OR_RETURN(const PolicyOutcome stored,
                          ReadStored(registry, service, {.stop = stop}));
  Rollout run(registry, std::move(meter), service, version, stored.policy, rollout, stop);
  const absl::Status outcome = run.Run(stored.snapshot);
  return run.was_promoted_by_another() ? absl::OkStatus() : outcome;
}

}  // namespace podreg::rollout

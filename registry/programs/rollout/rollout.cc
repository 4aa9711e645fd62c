#include "registry/programs/rollout/rollout.h"

#include <algorithm>
#include <deque>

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

  absl::Status Run() {
    const Place found = steering_.place();
    if (found.is_aborted && !options_.again)
      return Invalid(Name(), " is aborted; to roll it out once more, give --again");
    if (found.is_promoted && !found.is_aborted) return Promoted("it is promoted already");
    Look();
    const bool resumes = !found.is_aborted && found.share > 0;
    if (resumes) {
      Say("resumed", Cat(Name(), " has this share already"));
      PODREG_RETURN_IF_ERROR(Hold());
    } else {
      PODREG_RETURN_IF_ERROR(StartAtZero());
    }
    for (const double step : options_.steps) {
      if (resumes && step <= found.share) continue;
      PODREG_RETURN_IF_ERROR(Reach(step, [&] { return steering_.SetShare(step); }));
      evidence_ = AtNextStep(evidence_);
      Say("step", Cat(Name(), " gets ", step, "% of the calls"));
      PODREG_RETURN_IF_ERROR(Hold());
    }
    PODREG_RETURN_IF_ERROR(Reach(100, [&] { return steering_.Promote(); }));
    return Promoted("it has passed every step");
  }

  bool was_promoted_by_another() const {
    return steering_.moved_to() == Place{.is_promoted = true};
  }

 private:
  std::string Name() const { return Cat("version ", Quote(version_), " of ", Quote(service_)); }
  double Share() const {
    const Place& place = steering_.place();
    if (place.is_aborted) return 0;
    return place.is_promoted ? 100 : place.share.value_or(100 * part_.planned);
  }
  void Say(std::string_view event, const std::string& text) {
    progress_.Say(event, Share(), text, evidence_);
  }

  absl::Status Promoted(const char* why) {
    Say("promoted", Cat(Name(), ": ", why));
    return absl::OkStatus();
  }

  absl::Status StartAtZero() {
    // Where the others could not carry the first step's rest, they could not carry everything.
    if (steering_.place().share == 0 ||
        (part_.planned > 0 && !CutAt(options_.steps.front(), false).empty()))
      return absl::OkStatus();
    return steering_.SetShare(0);
  }

  // Why the load limit would cut the version at that share, or else the others; or nothing.
  std::string CutAt(double share, bool of_version) const {
    Policy policy = program::PolicyOf(snapshot_);
    policy.split[version_] = share;
    policy.aborted.erase(version_);
    policy.retired.erase(version_);
    const Plan plan = internal::PlanAtAnyPort(policy, snapshot_);
    for (const PlanGroup& group : plan.groups) {
      if (internal::IsCut(group) && (of_version ? group.version == version_ : group.is_base))
        return internal::DescribeCut(group, plan);
    }
    return "";
  }

  // Makes the change that gives the version `share`, once nothing speaks against it.
  absl::Status Reach(double share, const std::function<absl::Status()>& change) {
    const auto obstacle = [&]() -> absl::StatusOr<std::string> {
      if (!blindness_.empty()) return blindness_;
      if (!part_.serves) return Cat(Name(), " has no live node");
      if (std::string cut = CutAt(share, true); !cut.empty()) return Cat("for ", share, "%: ", cut);
      const absl::Status changed = change();
      if (changed.ok() || absl::IsInvalidArgument(changed) || internal::IsTransient(changed))
        return std::string(changed.message());
      return changed;
    };
    return Await("waiting", Cat("it could not go on to ", share, "%"), obstacle);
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
        return Cat("for ", options_.min_calls, " calls to the version");
      return check.Poll();
    };
    PODREG_RETURN_IF_ERROR(
        Await("holding", Cat("the step of ", Share(), "% has not passed"), obstacle));
    Say("passed", Counts(evidence_, version_));
    return absl::OkStatus();
  }

  // Watches and judges until `obstacle` gives none. An error ends the rollout.
  absl::Status Await(std::string_view event, const std::string& if_late,
                     const std::function<absl::StatusOr<std::string>()>& obstacle) {
    for (const Deadline deadline = After(options_.timeout);; Look()) {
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
    if (const std::optional<Place>& place = steering_.moved_to()) {
      std::string deed =
          place->share ? Cat("set its share to ", *place->share, "%") : "taken its share away";
      if (place->is_promoted) deed = "promoted it";
      if (place->is_aborted && !steering_.place().is_aborted) deed = "aborted it";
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
            Cat(Name(), " has failed, and stays at ", Share(), "%, as ", trouble));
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
    is_in_force_ = found.ok() && Place::In(policy, version_) == steering_.place();
    blindness_ = has_view_ ? policy.outdated : std::string(found.status().message());
    if (blindness_.empty() && !reading->is_whole) blindness_ = reading->gaps.front();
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
    const auto own = reading.calls.find(version_);
    // What an aborted version did must not be held against its next try.
    const bool counts = own != reading.calls.end() && !steering_.place().is_aborted;
    evidence_ = With(evidence_, {counts ? own->second : Outcomes(), rest_of(reading.calls), due});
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
  if (options.steps.empty() || options.steps.front() <= 0 ||
      std::ranges::adjacent_find(options.steps, std::greater_equal()) != options.steps.end())
    return Invalid("--steps must rise from above 0, as in 5,25,50,100");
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
  PODREG_ASSIGN_OR_RETURN(const Policy stored, ReadStored(registry, service, {.stop = stop}));
  Rollout run(registry, std::move(meter), service, version, stored, rollout, stop);
  const absl::Status outcome = run.Run();
  return run.was_promoted_by_another() ? absl::OkStatus() : outcome;
}

}  // namespace podreg::rollout

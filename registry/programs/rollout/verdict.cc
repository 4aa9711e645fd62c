#include "registry/programs/rollout/verdict.h"

#include <algorithm>
#include <cmath>

namespace podreg::rollout {
namespace {

using Doubts = decltype(Evidence::doubts);

// On each side.
constexpr uint64_t kBatchCalls = 100;
// A version may fail this part of its calls beyond the rest's, as when a connection breaks.
constexpr double kTolerance = 0.001;
// How many times more often it may be failing; and the rest succeeding, which is what shows where
// most calls fail on both sides.
constexpr std::array kFactors{1.5, 4.0, 12.0};
// How much likelier "worse" must be than "no worse", for each batch that there has been.
constexpr double kOddsPerBatch = 300;
// With no rest to show that a blip hits everyone, failures must last so long.
constexpr int kLastingSamples = 3;

// Getting this much of its part is set against getting that much.
constexpr double kStarved = 0.15;
constexpr double kFed = 0.6;
constexpr double kClearShortfall = 15;
// A client that was cut off brings old calls in one sample, so it takes several.
constexpr double kMostShortfallOfSample = kClearShortfall / 5;

double AsDouble(uint64_t count) { return static_cast<double>(count); }

// Of some events in two groups of calls, `own` fell to the one that has `part` of the calls. The
// logarithm of how much likelier that is if they happen `factor` times as often there.
double Support(double own, double others, double part, double factor) {
  return (own * std::log(factor)) - ((own + others) * std::log1p((factor - 1) * part));
}

// What the batch adds to each.
Doubts DoubtsOfBatch(const Evidence& evidence) {
  const Outcomes& version = evidence.batch.version;
  Outcomes rest = HasNoRest(evidence.batch) ? Baseline(evidence) : evidence.batch.rest;
  Doubts doubts{};
  if (version.calls() == 0) return doubts;
  // With nothing to compare it with, a version is held to a rest that never fails.
  if (rest.calls() == 0) rest.ok = 10 * std::max(version.calls(), kBatchCalls);
  const double part = AsDouble(version.calls()) / AsDouble(version.calls() + rest.calls());
  const double excused = kTolerance * AsDouble(rest.ok);
  for (size_t i = 0; i < kFactors.size(); ++i) {
    doubts.at(2 * i) =
        Support(AsDouble(version.failed), AsDouble(rest.failed) + excused, part, kFactors.at(i));
    doubts.at((2 * i) + 1) =
        Support(AsDouble(rest.ok) - excused, AsDouble(version.ok), 1 - part, kFactors.at(i));
  }
  return doubts;
}

Doubts DoubtsNow(const Evidence& evidence) {
  Doubts doubts = DoubtsOfBatch(evidence);
  for (size_t i = 0; i < doubts.size(); ++i)
    doubts.at(i) = std::max(0.0, doubts.at(i) + evidence.doubts.at(i));
  return doubts;
}

Evidence WithBatchEnded(Evidence evidence) {
  evidence.doubts = DoubtsNow(evidence);
  evidence.batch = {};
  ++evidence.batches;
  return evidence;
}

bool IsFull(const Evidence& evidence) {
  if (evidence.batch.version.calls() < kBatchCalls) return false;
  // The baseline may be low by chance, and so must not count against the version again and again.
  if (HasNoRest(evidence.batch)) return std::ranges::max(DoubtsOfBatch(evidence)) <= 0;
  return evidence.batch.rest.calls() >= kBatchCalls;
}

double ShortfallOf(const Sample& sample) {
  if (sample.planned <= 0) return 0;
  return (AsDouble(sample.version.calls() - sample.filtered_of_version) *
          std::log(kStarved / kFed)) +
         (AsDouble(sample.rest.calls() - sample.filtered_of_rest) *
          std::log((1 - (kStarved * sample.planned)) / (1 - (kFed * sample.planned))));
}

}  // namespace

Evidence With(Evidence evidence, const Sample& sample) {
  if (IsFull(evidence)) evidence = WithBatchEnded(evidence);
  evidence.version += sample.version;
  evidence.rest += sample.rest;
  evidence.whole_rest += sample.rest;
  evidence.batch.version += sample.version;
  evidence.batch.rest += sample.rest;
  evidence.batch.is_failing = sample.version.failed > 0;
  if (evidence.batch.is_failing) ++evidence.batch.failing_samples;
  evidence.shortfall =
      std::max(0.0, evidence.shortfall + std::min(ShortfallOf(sample), kMostShortfallOfSample));
  return evidence;
}

Evidence AtNextStep(Evidence evidence) {
  evidence.version = evidence.rest = {};
  return WithBatchEnded(evidence);
}

bool HasNoRest(const Evidence::Batch& batch) {
  return batch.rest.calls() * 10 < batch.version.calls();
}

Outcomes Baseline(const Evidence& evidence) {
  const bool has_enough = evidence.whole_rest.calls() >= 10 * kBatchCalls;
  return has_enough ? evidence.whole_rest : evidence.whole_rest + evidence.earlier;
}

Verdict Judge(const Evidence& evidence, uint64_t min_calls) {
  if (std::ranges::max(DoubtsNow(evidence)) >=
      std::log(kOddsPerBatch * AsDouble(evidence.batches + 1))) {
    const Evidence::Batch& batch = evidence.batch;
    if (!HasNoRest(batch) || batch.failing_samples >= kLastingSamples) return Verdict::kFailsMore;
    if (batch.is_failing) return Verdict::kTooFewCalls;
  }
  if (evidence.shortfall >= kClearShortfall) return Verdict::kGetsLess;
  return evidence.version.calls() < std::max<uint64_t>(min_calls, 1) ? Verdict::kTooFewCalls
                                                                     : Verdict::kNoWorse;
}

}  // namespace podreg::rollout

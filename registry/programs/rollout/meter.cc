#include "registry/programs/rollout/meter.h"

#include <algorithm>

#include "client/base/status.h"
#include "registry/format/values.h"

namespace podreg::rollout {
namespace {

using internal::Cat;
using internal::Outcomes;
using internal::Printable;

// podregd may wait for two rounds of its replicas' answers, or to learn who calls.
constexpr Duration kReadTimeout = std::chrono::seconds(8);

ByVersion EarlierCalls(const program::CallSheet& sheet) {
  ByVersion earlier;
  for (const auto& [series, total] : sheet.Totals()) {
    if (series.is_pinned) continue;
    Outcomes sum;
    if (const auto slots = sheet.recent.find(series); slots != sheet.recent.end()) {
      for (const Outcomes& slot : slots->second) sum += slot;
    }
    earlier[series.version] += sum.calls() > 0 ? sum : total;
  }
  return earlier;
}

void NoteGaps(const program::CallSheet& sheet, Reading& reading) {
  for (const auto& [pod, error, is_ready] : sheet.missing) {
    reading.gaps.push_back(
        pod.empty()
            ? Cat("podregd's other replicas are missing: ", Printable(error))
            : Cat("the replica ", Printable(pod), " of podregd is missing: ", Printable(error)));
    if (is_ready) reading.worst_gap = reading.gaps.back();
  }
  for (const program::ReplicaCalls& replica : sheet.replicas) {
    if (!replica.is_stale) continue;
    reading.gaps.push_back(Cat("the replica ",
                               Printable(replica.pod.empty() ? replica.instance : replica.pod),
                               " of podregd is stale, so its callers may have an old plan"));
    reading.worst_gap = reading.gaps.back();
  }
}

}  // namespace

Reading Differences::Next(const program::CallSheet& sheet, Duration elapsed) {
  Reading reading{.earlier = EarlierCalls(sheet)};
  NoteGaps(sheet, reading);
  const bool is_first = last_.empty();
  for (const program::ReplicaCalls& replica : sheet.replicas) {
    const auto [last, is_new] = last_.try_emplace(replica.instance);
    const internal::CallCounts before = std::exchange(last->second, replica.calls);
    if (is_new && (is_first || replica.uptime > elapsed)) {
      // It has been there all along, and no other has named it.
      has_strangers_ =
          has_strangers_ || (!is_first && sheet.replicas.size() == 1 && sheet.missing.empty());
      continue;
    }
    for (const auto& [series, total] : replica.calls) {
      const auto found = before.find(series);
      // A series that has ended may start again.
      const bool goes_on = found != before.end() && found->second.ok <= total.ok &&
                           found->second.failed <= total.failed;
      const Outcomes more = goes_on ? total - found->second : total;
      if (series.is_pinned) {
        reading.pinned += more.calls();
      } else if (more.calls() > 0) {
        reading.calls[series.version] += more;
        if (series.is_filtered) reading.filtered[series.version] += more;
      }
    }
  }
  if (has_strangers_)
    reading.gaps.emplace_back(
        "podregd's replicas answer one at a time; start them with --siblings");
  return reading;
}

absl::StatusOr<Meter> Meter::Open(Registry& registry, const RegistryOptions& options,
                                  const std::string& service) {
  PODREG_ASSIGN_OR_RETURN(internal::DaemonClient daemon,
                          internal::DaemonClient::Make(options.daemon, {}, options.connection));
  const std::string home = registry.Namespaces().home;
  return Meter(std::move(daemon), Cat("/v1/calls/", internal::UrlEscape(service),
                                      home.empty() ? "" : "?namespace=", home));
}

absl::StatusOr<Reading> Meter::Read(const std::stop_token& stop) {
  const Deadline asked = RealClock()->Now();
  const absl::StatusOr<std::string> json =
      daemon_.Read(path_, {.deadline = After(kReadTimeout), .stop = stop});
  const absl::StatusOr<program::CallSheet> sheet =
      json.ok() ? program::ParseCallSheet(*json) : json.status();
  if (!sheet.ok()) return daemon_.Blame(sheet.status());
  if (!began_) began_ = asked;
  return differences_.Next(*sheet, std::chrono::ceil<Duration>(RealClock()->Now() - *began_));
}

double FailedPart(const Outcomes& outcomes) {
  return static_cast<double>(outcomes.failed) /
         static_cast<double>(std::max<uint64_t>(outcomes.calls(), 1));
}

std::string Describe(const Outcomes& outcomes) {
  return Cat(outcomes.calls(), outcomes.calls() == 1 ? " call, " : " calls, ", outcomes.failed,
             " failed",
             outcomes.failed == 0 ? "" : Cat(" (", internal::Percent(FailedPart(outcomes)), ")"));
}

}  // namespace podreg::rollout

#include "registry/programs/rollout/progress.h"

#include "absl/strings/str_format.h"
#include "absl/time/clock.h"
#include "registry/policy/lists.h"
#include "registry/programs/common/shell.h"
#include "registry/programs/rollout/meter.h"

namespace podreg::rollout {
namespace {

constexpr Duration kRepeatAfter = std::chrono::seconds(10);

void WriteOutcomes(std::string_view key, const Outcomes& outcomes, internal::JsonWriter& out) {
  out.Key(key).BeginObject().Key("calls").Int(static_cast<int64_t>(outcomes.calls()));
  out.Key("failed").Int(static_cast<int64_t>(outcomes.failed)).EndObject();
}

}  // namespace

std::string Counts(const Evidence& evidence, const std::string& version) {
  using internal::Cat;
  const std::string own = Cat("version ", internal::Printable(internal::SpellVersion(version)),
                              ": ", Describe(evidence.version));
  if (!HasNoRest({evidence.version, evidence.rest}))
    return Cat(own, "; the rest: ", Describe(evidence.rest));
  const Outcomes before = Baseline(evidence);
  return Cat(own, before.calls() == 0 ? "; the rest has had none, and is taken not to fail"
                                      : "; the rest, before: " + Describe(before));
}

void Progress::Say(std::string_view event, double share, const std::string& text,
                   const Evidence& evidence) {
  std::string line;
  if (json_) {
    internal::JsonWriter out;
    out.BeginObject()
        .Field("event", event)
        .Key("share")
        .Raw(internal::Cat(share / 100))
        .Field("message", text);
    WriteOutcomes("version", evidence.version, out);
    WriteOutcomes("rest", evidence.rest, out);
    line = out.EndObject().str();
  } else {
    line = absl::StrFormat("%s  %4g%%  %-8s  %s",
                           absl::FormatTime("%H:%M:%S", absl::Now(), absl::LocalTimeZone()), share,
                           internal::ToAbsl(event), text);
  }
  // A release does not depend on someone reading.
  program::Print(line + "\n").IgnoreError();
}

bool Progress::IsDue(const std::string& topic) {
  if (std::exchange(topic_, topic) == topic && RealClock()->Now() < again_at_) return false;
  again_at_ = After(kRepeatAfter);
  return true;
}

}  // namespace podreg::rollout

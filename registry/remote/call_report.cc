#include "registry/remote/call_report.h"

#include "client/base/status.h"

namespace podreg::internal {
namespace {

constexpr size_t kMaxReporterBytes = 64;

}  // namespace

JsonWriter& BeginCounts(const CallSeries& series, const Outcomes& outcomes, JsonWriter& out) {
  out.BeginObject().Field("namespace", series.namespace_name).Field("service", series.service);
  out.Field("version", series.version).Key("pinned").Bool(series.is_pinned);
  out.Key("filtered").Bool(series.is_filtered);
  out.Key("ok").Int(static_cast<int64_t>(outcomes.ok));
  return out.Key("failed").Int(static_cast<int64_t>(outcomes.failed));
}

absl::StatusOr<std::pair<CallSeries, Outcomes>> ReadCounts(const Json& item) {
  const Json& ok = Member(item, "ok");
  const Json& failed = Member(item, "failed");
  const CallSeries series{.namespace_name = std::string(Text(Member(item, "namespace"))),
                          .service = std::string(Text(Member(item, "service"))),
                          .version = std::string(Text(Member(item, "version"))),
                          .is_pinned = Member(item, "pinned").IsTrue(),
                          .is_filtered = Member(item, "filtered").IsTrue()};
  if (series.service.empty() || !ok.IsUint64() || !failed.IsUint64())
    return Invalid("a count needs a service, and whole numbers for ok and failed");
  return std::pair(series, Outcomes{ok.GetUint64(), failed.GetUint64()});
}

CallCounts TakeForReport(CallCounts& pending) {
  CallCounts taken;
  for (size_t bytes = 4 * kMaxReporterBytes; !pending.empty();) {
    auto& [series, left] = *pending.begin();
    const Outcomes part{std::min(left.ok, kMaxReportedCalls),
                        std::min(left.failed, kMaxReportedCalls)};
    JsonWriter item;
    bytes += BeginCounts(series, part, item).EndObject().str().size() + 1;
    if (bytes > kMaxReportBytes && !taken.empty()) break;
    taken[series] = part;
    left = left - part;
    if (left.calls() > 0) break;
    pending.erase(pending.begin());
  }
  return taken;
}

std::string EncodeReport(const CallReport& report) {
  JsonWriter out;
  out.BeginObject().Field("reporter", report.reporter);
  out.Key("serial").Int(static_cast<int64_t>(report.serial)).Key("calls").BeginArray();
  for (const auto& [series, outcomes] : report.calls)
    BeginCounts(series, outcomes, out).EndObject();
  return out.EndArray().EndObject().str();
}

absl::StatusOr<CallReport> DecodeReport(std::string_view body) {
  JsonParser parser;
  const absl::StatusOr<const Json*> json = parser.Parse(body);
  if (!json.ok()) return Invalid("the report is not JSON");
  const Json& serial = Member(**json, "serial");
  CallReport report{.reporter = std::string(Text(Member(**json, "reporter"))),
                    .serial = serial.IsUint() ? serial.GetUint() : 0};
  if (report.reporter.empty() || report.reporter.size() > kMaxReporterBytes || report.serial == 0)
    return Invalid("a report needs a reporter of up to ", kMaxReporterBytes,
                   " bytes, and a serial");
  for (const Json& item : Items(Member(**json, "calls"))) {
    PODREG_ASSIGN_OR_RETURN(const auto counts, ReadCounts(item));
    if (std::max(counts.second.ok, counts.second.failed) > kMaxReportedCalls)
      return Invalid("a count is past the limit of ", kMaxReportedCalls);
    if (!report.calls.insert(counts).second) return Invalid("a report has a series twice");
  }
  return report;
}

}  // namespace podreg::internal

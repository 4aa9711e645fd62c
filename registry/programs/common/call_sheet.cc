#include "registry/programs/common/call_sheet.h"

#include <algorithm>

#include "client/base/status.h"

namespace podreg::program {
namespace {

using internal::Items;
using internal::Json;
using internal::Member;
using internal::Outcomes;

std::string TextAt(const Json& object, std::string_view key) {
  return std::string(internal::Text(Member(object, key)));
}

uint64_t NumberOf(const Json& value) { return value.IsUint64() ? value.GetUint64() : 0; }

absl::StatusOr<CallSheet> SheetIn(const Json& json) {
  CallSheet sheet;
  for (const Json& item : Items(Member(json, "calls"))) {
    PODREG_ASSIGN_OR_RETURN(const auto counts, internal::ReadCounts(item));
    std::vector<Outcomes>& slots = sheet.recent[counts.first];
    for (const Json& slot : Items(Member(item, "recent"))) {
      if (Items(slot).size() == 2 && slots.size() < kRecentSlots)
        slots.push_back({NumberOf(Items(slot)[0]), NumberOf(Items(slot)[1])});
    }
  }
  for (const Json& item : Items(Member(json, "replicas"))) {
    const Json& uptime = Member(item, "uptime_ms");
    ReplicaCalls replica{.instance = TextAt(item, "instance"),
                         .pod = TextAt(item, "pod"),
                         .uptime = Duration(uptime.IsInt64() ? uptime.GetInt64() : 0),
                         .is_stale = Member(item, "stale").IsTrue()};
    for (const Json& series : Items(Member(item, "calls"))) {
      PODREG_ASSIGN_OR_RETURN(const auto counts, internal::ReadCounts(series));
      replica.calls.insert(counts);
    }
    sheet.replicas.push_back(std::move(replica));
  }
  for (const Json& item : Items(Member(json, "missing"))) {
    sheet.missing.push_back(
        {TextAt(item, "pod"), TextAt(item, "error"), Member(item, "ready").IsTrue()});
  }
  return sheet;
}

}  // namespace

void CallSheet::Add(const CallSheet& other, absl::FunctionRef<bool(const CallSeries&)> wanted) {
  const ReplicaCalls& theirs = other.replicas.front();
  if (std::ranges::count(replicas, theirs.instance, &ReplicaCalls::instance) > 0) return;
  replicas.push_back({theirs.instance, theirs.pod, theirs.uptime, theirs.is_stale});
  for (const auto& [series, outcomes] : theirs.calls) {
    if (wanted(series)) replicas.back().calls[series] = outcomes;
  }
  for (const auto& [series, slots] : other.recent) {
    if (!wanted(series)) continue;
    std::vector<Outcomes>& sums = recent[series];
    sums.resize(std::max(sums.size(), slots.size()));
    for (size_t age = 0; age < slots.size(); ++age) sums[age] += slots[age];
  }
}

internal::CallCounts CallSheet::Totals() const {
  internal::CallCounts totals;
  for (const ReplicaCalls& replica : replicas) {
    for (const auto& [series, outcomes] : replica.calls) totals[series] += outcomes;
  }
  return totals;
}

std::string ToJson(const CallSheet& sheet) {
  internal::JsonWriter out;
  out.BeginObject().Key("calls").BeginArray();
  for (const auto& [series, total] : sheet.Totals()) {
    BeginCounts(series, total, out).Key("recent").BeginArray();
    if (const auto slots = sheet.recent.find(series); slots != sheet.recent.end()) {
      for (const auto& [ok, failed] : slots->second)
        out.BeginArray().Int(static_cast<int64_t>(ok)).Int(static_cast<int64_t>(failed)).EndArray();
    }
    out.EndArray().EndObject();
  }
  out.EndArray().Key("replicas").BeginArray();
  for (const ReplicaCalls& replica : sheet.replicas) {
    out.BeginObject().Field("instance", replica.instance).Field("pod", replica.pod);
    out.Key("uptime_ms").Int(replica.uptime.count()).Key("stale").Bool(replica.is_stale);
    out.Key("calls").BeginArray();
    for (const auto& [series, outcomes] : replica.calls)
      BeginCounts(series, outcomes, out).EndObject();
    out.EndArray().EndObject();
  }
  out.EndArray().Key("missing").BeginArray();
  for (const auto& [pod, error, is_ready] : sheet.missing)
    out.BeginObject()
        .Field("pod", pod)
        .Field("error", error)
        .Key("ready")
        .Bool(is_ready)
        .EndObject();
  return out.EndArray().EndObject().str();
}

absl::StatusOr<CallSheet> ParseCallSheet(std::string_view json) {
  internal::JsonParser parser;
  const absl::StatusOr<const Json*> root = parser.Parse(json);
  absl::StatusOr<CallSheet> sheet = root.ok() ? SheetIn(**root) : root.status();
  if (sheet.ok() && !sheet->replicas.empty()) return sheet;
  return absl::DataLossError("its answer is not podregd's counts of calls");
}

}  // namespace podreg::program

#include "registry/programs/daemon/prometheus.h"

#include <prometheus/metric_family.h>
#include <prometheus/text_serializer.h>

#include "absl/strings/ascii.h"
#include "client/base/json.h"
#include "registry/programs/common/parts.h"
#include "registry/state/snapshot_control.h"

namespace podreg::daemon {
namespace {

using ::prometheus::MetricFamily;
using ::prometheus::MetricType;

template <typename Number>
::prometheus::ClientMetric Sample(Number number) {
  ::prometheus::ClientMetric sample;
  sample.counter.value = sample.gauge.value = static_cast<double>(number);
  return sample;
}

// The prefix keeps a pod's metadata from setting labels such as job or __address__.
std::string LabelFor(std::string key) {
  for (char& c : key) {
    if (!absl::ascii_isalnum(static_cast<unsigned char>(c))) c = '_';
  }
  return "meta_" + key;
}

MetricFamily Family(const std::string& name, const char* help) {
  return {"podreg_" + name,
          help,
          name.ends_with("_total") ? MetricType::Counter : MetricType::Gauge,
          {}};
}

::prometheus::ClientMetric& AddSample(MetricFamily& family, const CallSeries& of, auto number) {
  ::prometheus::ClientMetric& sample = family.metric.emplace_back(Sample(number));
  sample.label = {
      {"namespace", of.namespace_name}, {"service", of.service}, {"version", of.version}};
  return sample;
}

void AddVersions(const Figures& figures, std::vector<MetricFamily>& families) {
  MetricFamily nodes = Family("nodes", "Live nodes.");
  MetricFamily planned = Family("planned_ratio", "The part of the calls that the plan gives.");
  MetricFamily cut = Family("cut_ratio", "The part of the calls that the load limit takes away.");
  MetricFamily at_zero = Family("at_zero", "1 while all of its pods have the share 0.");
  std::map<CallSeries, size_t> live;
  // So a service whose last pod has gone has its zeros for a while.
  for (const auto& [series, outcomes] : figures.calls)
    live[{series.namespace_name, series.service, series.version}] = 0;
  for (const internal::StatePtr& state : figures.states) {
    const auto of = [&](const std::string& version) {
      return CallSeries{state->namespace_name, state->name, version};
    };
    ForEachLiveNode(*state, figures.liveness,
                    [&](const internal::Claim& claim) { ++live[of(claim.entry->version)]; });
    for (const auto& [version, part] :
         program::PartsOf(internal::SnapshotControl::Make({state}, figures.liveness))) {
      live.try_emplace(of(version));
      AddSample(planned, of(version), part.planned);
      AddSample(cut, of(version), part.cut);
      AddSample(at_zero, of(version), part.is_at_zero);
    }
  }
  for (const auto& [of, count] : live) AddSample(nodes, of, count);
  families.insert(families.end(), {nodes, planned, cut, at_zero});
}

void AddCalls(const internal::CallCounts& calls, std::vector<MetricFamily>& families) {
  internal::CallCounts all;
  internal::CallCounts routed;
  for (const auto& [series, outcomes] : calls) {
    const CallSeries version{series.namespace_name, series.service, series.version};
    all[version] += outcomes;
    if (!series.is_pinned) routed[version] += outcomes;
  }
  const auto add = [&](const char* name, const char* help, const internal::CallCounts& counts) {
    MetricFamily& family = families.emplace_back(Family(name, help));
    for (const auto& [of, outcomes] : counts) {
      AddSample(family, of, outcomes.ok).label.push_back({"outcome", "ok"});
      AddSample(family, of, outcomes.failed).label.push_back({"outcome", "failed"});
    }
  };
  add("calls_total", "Calls that this replica's clients have reported.", all);
  add("routed_calls_total", "Of those, the calls to targets that name no version.", routed);
}

}  // namespace

std::string MetricsText(const Figures& figures) {
  const RegistryStats& registry = figures.registry;
  const XdsStats& xds = figures.xds;
  std::vector<MetricFamily> families;
  const auto add = [&](const std::string& name, const char* help, auto number) {
    families.emplace_back(Family(name, help)).metric = {Sample(number)};
  };
  add("events_total", "Pod events from the API server.", registry.events);
  add("relists_total", "Lists after the first.", registry.relists);
  add("errors_total", "Lists and watches that failed.", registry.errors);
  add("skipped_entries_total", "Annotations that were not a valid service.",
      registry.skipped_entries);
  add("synced", "1 while the view follows the API server.", figures.health.synced());
  add("stale_seconds", "For how long the view has been stale.",
      std::chrono::duration<double>(registry.stale_for).count());
  add("xds_clients", "Open xDS streams.", xds.clients);
  add("xds_responses_total", "xDS responses sent.", xds.responses);
  add("xds_rejections_total", "xDS responses that a client rejected.", xds.rejections);
  add("xds_refused_connections_total", "xDS connections past a limit.", xds.refused_connections);
  add("xds_refused_streams_total", "xDS streams past a limit.", xds.refused_streams);
  add("xds_refused_names_total", "xDS names past a limit.", xds.refused_names);
  add("xds_hand_overs_total", "xDS connections closed for their clients to try another replica.",
      xds.hand_overs);
  add("http_refused_requests_total", "HTTP requests and event streams past a limit.",
      figures.http_refusals);
  add("refused_callers_total", "Reads that a caller has no right to, also with --callers report.",
      figures.caller_refusals);
  add("open_to_all", "1 while any caller may read several namespaces.", figures.is_open);
  add("refused_reports_total", "Reports of calls that were malformed or past a limit.",
      figures.refused_reports + xds.refused_reports);
  add("refused_series_total", "Counts of calls that there was no series for.",
      figures.refused_series);
  AddVersions(figures, families);
  AddCalls(figures.calls, families);
  return ::prometheus::TextSerializer().Serialize(families);
}

std::string ScrapeTargets(std::span<const internal::StatePtr> states,
                          const internal::Liveness& liveness, const Filter& filter) {
  internal::JsonWriter out;
  const auto write = [&](const internal::Claim& claim) {
    if (!Matches(filter, claim)) return;
    const internal::Entry& entry = *claim.entry;
    std::map<std::string, std::string_view> labels{{"service", entry.name()},
                                                   {"version", entry.version},
                                                   {"namespace", entry.namespace_name()},
                                                   {"pod", entry.pod()}};
    for (const auto* metadata : {entry.metadata.get(), claim.node->metadata.get()}) {
      metadata->ForEach([&](auto key, auto value) { labels[LabelFor(std::string(key))] = value; });
    }
    out.BeginObject().Key("targets").BeginArray().String(claim.node->address()).EndArray();
    out.Key("labels").Strings(labels).EndObject();
  };
  out.BeginArray();
  for (const internal::StatePtr& state : states) ForEachLiveNode(*state, liveness, write);
  return out.EndArray().str();
}

}  // namespace podreg::daemon

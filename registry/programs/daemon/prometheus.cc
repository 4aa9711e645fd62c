#include "registry/programs/daemon/prometheus.h"

#include <prometheus/metric_family.h>
#include <prometheus/text_serializer.h>

#include "absl/strings/ascii.h"
#include "client/base/json.h"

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

}  // namespace

std::string MetricsText(const Figures& figures) {
  const RegistryStats& registry = figures.registry;
  const XdsStats& xds = figures.xds;
  std::vector<MetricFamily> families;
  const auto add = [&](const std::string& name, const char* help, auto number) {
    const MetricType type = name.ends_with("_total") ? MetricType::Counter : MetricType::Gauge;
    families.push_back({"podreg_" + name, help, type, {Sample(number)}});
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
  MetricFamily nodes{"podreg_nodes", "Live nodes of each service.", MetricType::Gauge, {}};
  for (const auto& [service, count] : registry.nodes_per_service) {
    nodes.metric.emplace_back(Sample(count)).label = {{"service", service}};
  }
  families.push_back(std::move(nodes));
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

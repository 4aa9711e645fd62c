#include "registry/plugins/grpc/reports/load_report.h"

#include <algorithm>
#include <protozero/pbf_reader.hpp>

#include "client/base/reporting.h"
#include "client/base/status.h"
#include "podreg_xds.pb.h"

// Generated code would build an object for each of the half a million messages that fit a request.
namespace podreg::internal {
namespace {

using protozero::pbf_reader;
using protozero::pbf_wire_type;

constexpr uint32_t BytesTag(int field) {
  return protozero::tag_and_type(field, pbf_wire_type::length_delimited);
}
constexpr uint32_t NumberTag(int field) {
  return protozero::tag_and_type(field, pbf_wire_type::varint);
}

// Visits each value of a field that is a string or a message.
void ForEachValue(std::string_view message, int field, const auto& visit) {
  for (pbf_reader reader(message.data(), message.size()); reader.next();) {
    if (reader.tag_and_type() != BytesTag(field)) {
      reader.skip();
      continue;
    }
    const protozero::data_view value = reader.get_view();
    visit(std::string_view(value.data(), value.size()));
  }
}

std::string_view BytesIn(std::string_view message, int field) {
  std::string_view last;
  ForEachValue(message, field, [&](std::string_view value) { last = value; });
  return last;
}

uint64_t NumberIn(std::string_view message, int field) {
  uint64_t last = 0;
  for (pbf_reader reader(message.data(), message.size()); reader.next();) {
    if (reader.tag_and_type() == NumberTag(field)) {
      last = reader.get_uint64();
    } else {
      reader.skip();
    }
  }
  return last;
}

void AddCluster(std::string_view cluster, LoadReport& report) {
  using Stats = xds::UpstreamLocalityStats;
  const std::string_view name = BytesIn(cluster, xds::ClusterStats::kClusterNameFieldNumber);
  ForEachValue(
      cluster, xds::ClusterStats::kUpstreamLocalityStatsFieldNumber, [&](std::string_view stats) {
        // It is WEIGHT@VERSION.
        const std::string_view sub_zone = BytesIn(BytesIn(stats, Stats::kLocalityFieldNumber),
                                                  xds::Locality::kSubZoneFieldNumber);
        const size_t at = sub_zone.find('@');
        const uint64_t ok = NumberIn(stats, Stats::kTotalSuccessfulRequestsFieldNumber);
        const uint64_t failed = NumberIn(stats, Stats::kTotalErrorRequestsFieldNumber);
        if (at != std::string_view::npos && (ok > 0 || failed > 0) &&
            report.localities.size() <= kMaxLocalitiesInReport) {
          report.localities.push_back({name, sub_zone.substr(at + 1), ok, failed});
        }
      });
}

}  // namespace

absl::StatusOr<LoadReport> DecodeLoadReport(std::string_view bytes) {
  LoadReport report;
  try {
    report.node = BytesIn(bytes, xds::LoadStatsRequest::kNodeFieldNumber);
    ForEachValue(bytes, xds::LoadStatsRequest::kClusterStatsFieldNumber,
                 [&](std::string_view cluster) { AddCluster(cluster, report); });
  } catch (const protozero::exception&) {
    return Invalid("the message is not a LoadStatsRequest");
  }
  const auto is_too_large = [](const LoadReport::Locality& one) {
    return std::max(one.ok, one.failed) > kMaxReportedCalls;
  };
  if (report.localities.size() > kMaxLocalitiesInReport ||
      std::ranges::any_of(report.localities, is_too_large)) {
    return absl::ResourceExhaustedError(Cat("a load report is limited to ", kMaxLocalitiesInReport,
                                            " localities of ", kMaxReportedCalls, " calls each"));
  }
  return report;
}

}  // namespace podreg::internal

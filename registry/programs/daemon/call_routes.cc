// The routes that take and give the counts of calls.
#include "client/base/status.h"
#include "registry/programs/daemon/requests.h"
#include "registry/programs/daemon/routes.h"

namespace podreg::daemon {

Routes::Reply Routes::ListCalls(const Call& call) const {
  const auto& [request, visit] = call;
  const std::string name = request.path.substr(std::min(request.path.size(), kCallsPrefix.size()));
  PODREG_ASSIGN_OR_RETURN(const Target target, AllowedTarget(request, *visit, name));
  if (target.filter != Filter{.namespace_name = target.filter.namespace_name})
    return internal::Invalid("of the filters, the counts of calls take only the namespace");
  PODREG_ASSIGN_OR_RETURN(const bool is_for_replica, Flag(request, "replica"));
  // A replica would take a part of the counts for all of them.
  if (is_for_replica && !visit->confined_to().empty())
    return absl::PermissionDeniedError("it takes the caller for no replica; see its --siblings");
  const auto wanted = [&](const CallSeries& series) {
    const auto fits = [](const std::string& asked, const std::string& has) {
      return asked.empty() || asked == has;
    };
    return fits(target.service, series.service) &&
           fits(target.filter.namespace_name, series.namespace_name) &&
           call.visit->Sees(series.namespace_name, series.service);
  };
  program::CallSheet sheet = sources_.ledger->Sheet(wanted);
  if (!is_for_replica) sources_.siblings->AddTo(sheet, wanted);
  return HttpResponse{.body = program::ToJson(sheet) + "\n"};
}

Routes::Reply Routes::TakeReport(const Call& call) {
  const auto& [request, visit] = call;
  if (stopping_) return absl::UnavailableError("podregd is stopping");
  const absl::StatusOr<Duration> interval = reporters_.Admit(request.ip);
  const absl::StatusOr<internal::CallReport> report =
      interval.ok() ? internal::DecodeReport(request.body.value_or("")) : interval.status();
  if (!report.ok()) {
    refused_reports_.Add(internal::Cat("refusing a report of calls from ",
                                       request.ip.empty() ? "loopback" : request.ip, ": ",
                                       report.status().message()));
    return report.status();
  }
  if (reporters_.IsNew(request.ip, *report)) {
    for (const auto& [given, outcomes] : report->calls) {
      CallSeries series = given;
      if (series.namespace_name.empty()) series.namespace_name = sources_.namespaces.front();
      if (given.namespace_name.empty() && internal::AreSeveral(sources_.namespaces)) continue;
      if (!visit->MayRead(series.namespace_name, series.service).ok()) continue;
      if (const auto counter = sources_.ledger->CounterFor(series))
        counter->Add(outcomes.ok, outcomes.failed);
    }
  }
  return HttpResponse{.body = internal::Cat(R"({"interval_ms":)", interval->count(), "}\n")};
}

}  // namespace podreg::daemon

// A libFuzzer target for each decoder. The variable PODREG_FUZZ names the one to run.
#include <cmath>
#include <cstdint>
#include <cstdlib>
#include <map>
#include <string>
#include <string_view>

#include "absl/strings/str_split.h"
#include "client/config/exec_plugin.h"
#include "client/config/kubeconfig.h"
#include "client/decode/decoder.h"
#include "client/decode/server_error.h"
#include "client/discovery.h"
#include "podreg/registry/memory.h"
#include "podreg/registry/plan.h"
#include "registry/dialects/dialect.h"
#include "registry/format/encode.h"
#include "registry/plugins/grpc/reports/load_report.h"
#include "registry/policy/lists.h"
#include "registry/policy/stored_policy.h"
#include "registry/programs/text/service_file.h"
#include "registry/remote/call_report.h"
#include "registry/remote/mirror.h"
#include "registry/sources/memory_services.h"
#include "registry/state/decoded_pod.h"
#include "registry/state/snapshot_control.h"

namespace podreg::internal {
namespace {

void Require(bool holds) {
  if (!holds) std::abort();
}

// The objects, and whether the body was accepted.
std::string Decode(std::string_view type, char selector, std::string_view body, size_t step) {
  std::string seen;
  const auto choice = static_cast<unsigned char>(selector);
  const auto note = [&](WatchEventType /*type*/, const ObjectPtr& object) {
    seen +=
        Cat(object->name(), object->labels().ToMap().size(), object->annotations().ToMap().size(),
            object->pod_ip(), object->pod_restarts(), object->json());
  };
  const auto decoder =
      *MakeDecoder(type, {.shape = static_cast<BodyShape>(choice % 3),
                          .resource = Resource::Pods(),
                          .representation = static_cast<Representation>(choice / 3 % 3),
                          .on_object = note});
  bool ok = true;
  for (size_t at = 0; ok && at < body.size(); at += step)
    ok = decoder->Feed(body.substr(at, step)).ok();
  return seen + (ok && decoder->Finish().ok() ? "ok" : "refused");
}

// The first byte chooses the shape. Where the reads end must make no difference.
void FuzzBody(std::string_view type, std::string_view input) {
  if (input.empty()) return;
  Require(Decode(type, input[0], input.substr(1), input.size()) ==
          Decode(type, input[0], input.substr(1), 1 + (input.size() % 7)));
}

void FuzzAnnotation(std::string_view input) {
  RecordDecoder decoder;
  const absl::StatusOr<PackedRecord*> decoded = decoder.Decode(input);
  if (!decoded.ok()) return;
  PackedRecord record = **decoded;
  const Service service = record.ToRecord().service;
  const std::string text = EncodeRecord(record.ToRecord());
  Require(!IsUtf8(input) || IsUtf8(text));
  Require(decoder.Decode(text).value()->ToRecord().service == service);
  // Now its endpoints are known, and are not decoded again.
  Require(decoder.Decode(input).value()->ToRecord().service == service);
  const Object pod({.namespace_name = "ns", .name = "p", .pod_ip = "127.0.0.1"});
  CompleteNodes(record, pod);
  const Service once = record.ToRecord().service;
  CompleteNodes(record, pod);
  Require(record.ToRecord().service == once);
}

// The first line is the metadata, and the rest the protocols. Only the pod's ports make nodes.
void FuzzKratos(std::string_view input) {
  const size_t end = std::min(input.find('\n'), input.size());
  const Object pod({.name = "p",
                    .labels = {{"kratos-service-app", "s"}},
                    .annotations = {{"kratos-service-metadata", input.substr(0, end)},
                                    {"kratos-service-protocols", input.substr(end)}},
                    .pod_ip = "127.0.0.1",
                    .pod_ports = "9000/TCP/grpc,8000/TCP/"});
  RecordDecoder decoder;
  const DialectFormat& format = FormatOf(Dialect::kKratos);
  const EntryReading read = format.Read(pod, format.Find(pod).at(0), decoder);
  Require(read.record != nullptr ? read.record->nodes.size() == 2 : !read.warning.empty());
}

void FuzzKubeconfig(std::string_view input) {
  Kubeconfig kubeconfig;
  // With no slash and a directory that is not there, no path in it leads to a file of this machine.
  if (input.find_first_of("\\\0", 0, 2) != std::string_view::npos) return;
  std::string text(input);
  std::ranges::replace(text, '/', '_');
  for (size_t at = 0; (at = text.find("k8s.io_", at)) != std::string::npos;) text[at += 6] = '/';
  if (kubeconfig.Merge("/nonexistent/a/b/config", text).ok()) kubeconfig.Resolve({}).IgnoreError();
}

void FuzzReplies(std::string_view input) {
  ParseExecReply(input, "v1").IgnoreError();
  Require(IsUtf8(ToStd(HttpError(500, input, 0).message())));
  DiscoverResource("widgets", [&](const std::string&) { return std::string(input); }).IgnoreError();
}

// What is accepted reads the same when it is spelled out again.
void FuzzTarget(std::string_view input) {
  const absl::StatusOr<Target> target = ParseTarget(input);
  Require(target.ok() ? !target->service.empty() : absl::IsInvalidArgument(target.status()));
  if (!target.ok() || input.find('@') != std::string_view::npos) return;
  Metadata pairs = target->filter.metadata;
  if (!target->filter.version.empty()) pairs["version"] = target->filter.version;
  if (!target->filter.namespace_name.empty()) pairs["namespace"] = target->filter.namespace_name;
  std::string list;
  for (const auto& [key, value] : pairs) list += Cat(list.empty() ? "(" : ",", key, "=", value);
  Require(ParseTarget(Cat(target->service, list, list.empty() ? "" : ")")).value() == *target);
}

// Each line is a value: those of a version's keys, then its node's weight, and so on.
void FuzzTraffic(std::string_view input) {
  const auto take = [&](const char* key, Metadata& metadata) {
    const std::string_view line = input.substr(0, input.find('\n'));
    input.remove_prefix(std::min(input.size(), line.size() + 1));
    if (!line.empty()) metadata[key] = line;
  };
  std::vector<Service> versions;
  for (const char* name : {"1", "2", "3"}) {
    Service& version = versions.emplace_back(Service{.version = name, .nodes = {{name, "h:1"}}});
    for (const char* key :
         {"weight", "zone", "podreg.share", "podreg.retries", "podreg.retry-on", "podreg.eject"})
      take(key, version.metadata);
    take("weight", version.nodes[0].metadata);
    version.metadata.emplace(input.substr(0, input.find('\n')), "5");
  }
  const Plan plan = MakePlan(Snapshot(std::move(versions)), {.zone = "a"});
  double total = 0;
  for (const PlanGroup& group : plan.groups) {
    for (const PlannedNode& node : group.nodes) total += node.share;
  }
  Require(std::abs(total - 1) < 1e-9);
  Require(plan.policy.retries >= 0 && plan.policy.retries <= 4);
  Require(plan.policy.eject_percent >= 0 && plan.policy.eject_percent <= 100);
}

// Each line is "KEY:VALUE", an annotation of the Service. Whatever they say, the plan divides all
// calls, and each change gives what it asks for.
void FuzzPolicy(std::string_view input) {
  static const Snapshot* const pods = [] {
    const MemoryCluster cluster;
    std::shared_ptr<Registry> registry;
    for (const char* version : {"1", "2", ""}) {
      registry = *cluster.AddPod(Cat("p", version));
      Require(
          registry->Register({.name = "s", .version = version, .nodes = {{.address = ":1"}}}).ok());
    }
    return new Snapshot(*registry->GetForCalls("s"));
  }();
  PairChanges annotations;
  for (const absl::string_view line : absl::StrSplit(ToAbsl(input), '\n')) {
    const std::pair<std::string, std::string> pair = absl::StrSplit(line, absl::MaxSplits(':', 1));
    annotations["podreg/" + pair.first] = pair.second;
  }
  MemoryServices services;
  services.Put("default", "s", annotations);
  StoredPolicy stored(services, "default", "s");
  const std::string version(input.substr(0, input.find('\n')));
  Require(WordsIn(SpellVersion(version)).size() == 1 &&
          VersionIn(WordsIn(SpellVersion(version))[0]) == version);
  const Policy read = stored.Read().value();
  for (const std::string& problem : read.problems) Require(IsUtf8(problem));
  // The changes take far longer than the reading, and the API server stores only UTF-8.
  if (!IsUtf8(input) || input.size() % 16 != 0) return;
  const auto after = [&](const PolicyChange& change) {
    const PolicyOutcome outcome =
        stored.Change(change, {.force = true}, [] { return *pods; }).value();
    Require(stored.Read().value() == outcome.policy);
    double total = 0;
    for (const PlanGroup& group : MakePlan(outcome.snapshot).groups) total += group.share;
    Require(std::abs(total - 1) < 1e-9);
    return outcome.policy;
  };
  const Policy aborted = after(AbortVersion{version});
  Require(aborted.aborted.contains(version));
  const Policy split = after(SplitCalls{{{version, 5}}});
  auto expected = aborted.split;
  expected[version] = 5;
  Require(split.split == expected && split.aborted.size() + 1 == aborted.aborted.size());
  Require(after(PromoteVersion{version}).promoted == version);
}

// A zero byte breaks the stream. What the index then holds must not depend on where the reads end.
void FuzzStream(std::string_view input) {
  const auto mirrored = [input](size_t step) {
    Index index({}, std::make_shared<Counters>());
    Mirror mirror(index.counters());
    Mirror::Follower follower{.name = "", .index = index};
    mirror.Add(follower);
    for (std::string_view rest = input; !rest.empty();) {
      const std::string_view stream = rest.substr(0, rest.find('\0'));
      rest.remove_prefix(std::min(rest.size(), stream.size() + 1));
      mirror.Begin();
      for (size_t at = 0; at < stream.size() && mirror.Feed(stream.substr(at, step)).ok();)
        at += step;
      mirror.End(absl::UnavailableError("cut"));
    }
    std::vector<std::vector<Service>> services;
    for (const Snapshot& snapshot : SnapshotControl::MakeEach(index.States(""), {})) {
      services.push_back(snapshot.versions());
    }
    // An empty replay must find every claim again.
    mirror.Begin();
    Require(mirror.Feed(Cat(HelloEvent(""), kReplayEvent, HealthEvent({}), kReplayedEvent)).ok());
    Require(index.States("").empty());
    return services;
  };
  Require(mirrored(input.size()) == mirrored(1 + (input.size() % 7)));
}

void FuzzCallReport(std::string_view input) {
  const absl::StatusOr<CallReport> report = DecodeReport(input);
  if (!report.ok()) return;
  for (const auto& [series, outcomes] : report->calls)
    Require(outcomes.ok <= kMaxReportedCalls && outcomes.failed <= kMaxReportedCalls);
  Require(DecodeReport(EncodeReport(*report)).value_or(CallReport()) == *report);
}

#ifdef PODREG_FUZZ_GRPC
// Protobuf merges messages that follow each other, so twice the bytes are twice the report.
void FuzzLoadReport(std::string_view input) {
  const absl::StatusOr<LoadReport> report = DecodeLoadReport(input);
  if (!report.ok()) return;
  for (const auto& [cluster, version, ok, failed] : report->localities) {
    Require(ok <= kMaxReportedCalls && failed <= kMaxReportedCalls);
    Require(input.find(cluster) != std::string_view::npos &&
            input.find(version) != std::string_view::npos);
  }
  Require(DecodeLoadReport(Cat(input, input)).value().localities.size() ==
          2 * report->localities.size());
}
#endif

}  // namespace
}  // namespace podreg::internal

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace podreg::internal;
  static const auto target = std::map<std::string, void (*)(std::string_view)>{
      {"annotation", FuzzAnnotation},
      {"call_report", FuzzCallReport},
#ifdef PODREG_FUZZ_GRPC
      {"load_report", FuzzLoadReport},
#endif
      {"json", [](std::string_view input) { FuzzBody(kJsonType, input); }},
      {"kratos", FuzzKratos},
      {"kubeconfig", FuzzKubeconfig},
      {"policy", FuzzPolicy},
      {"protobuf", [](std::string_view input) { FuzzBody(kProtobufType, input); }},
      {"replies", FuzzReplies},
      {"stream", FuzzStream},
      {"target", FuzzTarget},
      {"traffic", FuzzTraffic},
      {"service_file", [](std::string_view input) {
         podreg::cli::ParseServiceFile(input).IgnoreError();
       }}}.at(Env("PODREG_FUZZ"));
  target({reinterpret_cast<const char*>(data), size});
  return 0;
}

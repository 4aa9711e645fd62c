// A program written against what release 0.2 adds. It must compile and pass, unchanged, with every
// later release: add to it, and never edit what is here.
// It needs a cluster with the ready pod "pod-a", and prints "ok". Given the URL of that cluster's
// podregd, it reads through it.
#include <podreg/registry/memory.h>
#include <podreg/registry/plan.h>
#include <podreg/registry/registry.h>
#include <podreg/registry/resolver.h>
#include <podreg/registry/selector.h>
#include <podreg/registry/target.h>
#include <podreg/watcher/informer.h>

#include <atomic>
#include <cstdlib>
#include <iostream>

#ifdef WITH_GRPC
#include <podreg/grpc/grpc.h>
#include <podreg/grpc/xds_server.h>
#endif

namespace {

using namespace std::chrono_literals;

void Expect(bool holds, std::string_view what) {
  if (holds) return;
  std::cerr << "failed: " << what << "\n";
  std::_Exit(1);
}

void Must(const absl::Status& status) { Expect(status.ok(), status.ToString()); }

template <typename T>
T Must(absl::StatusOr<T> result) {
  Must(result.status());
  return *std::move(result);
}

void UpdateInPlace(const std::shared_ptr<podreg::Registry>& registry) {
  const podreg::Deadline deadline = podreg::After(60s);
  const auto watch = Must(registry->Watch({.service = "canary", .by_namespace = true}));
  podreg::Service canary{.name = "canary", .version = "2", .nodes = {{.address = ":9000"}}};
  const podreg::Announcement announcement = Must(registry->Announce(canary));
  Expect(Must(watch.Next(deadline)).action == podreg::Action::kCreate, "create");

  const uint64_t revision = registry->Stats().revision;
  canary.metadata["podreg.share"] = "5";
  Must(announcement.Update(canary));
  const podreg::Result result = Must(watch.Next(deadline));
  Expect(result.action == podreg::Action::kUpdate && result.service.metadata == canary.metadata &&
             result.service.nodes.at(0).pod_zone.empty(),
         "update");
  Expect(registry->Stats().revision > revision, "revision");

  Must(announcement.Withdraw());
  Expect(Must(watch.Next(deadline)).action == podreg::Action::kDelete, "delete");
}

void DirectTraffic() {
  const podreg::MemoryCluster cluster;
  const auto add = [&](const std::string& pod, const std::string& version,
                       const podreg::Metadata& of_version, const podreg::Metadata& of_node) {
    Must(Must(cluster.AddPod(pod))
             ->Register({.name = "pay",
                         .version = version,
                         .metadata = of_version,
                         .nodes = {{.address = ":9000", .metadata = of_node}}}));
  };
  const podreg::Metadata policy{
      {"podreg.retries", "2"}, {"podreg.retry-on", "internal"}, {"podreg.eject", "50"}};
  add("near", "1", policy, {{"zone", "a"}, {"weight", "3"}});
  add("other", "1", policy, {{"zone", "b"}});
  add("young", "2", {{"podreg.share", "25"}}, {{"port", "grpc"}});
  const auto registry = Must(cluster.AddPod("caller"));
  const podreg::Snapshot snapshot = Must(registry->GetService("pay"));

  const podreg::Plan plan = podreg::MakePlan(snapshot, {.zone = "a"});
  Expect(plan.groups.size() == 2 && plan.left_out.empty() && plan.problems.empty(), "plan");
  Expect(plan.groups[0].version == "2" && plan.groups[0].share == 0.25, "share");
  for (const podreg::PlannedNode& planned : plan.groups[1].nodes) {
    const bool near = planned.node->pod == "near";
    Expect(planned.version->version == "1" && planned.zone == (near ? "a" : "b") &&
               planned.weight == (near ? 3 : 1) && planned.priority == (near ? 0 : 1) &&
               planned.share == (near ? 0.75 : 0),
           "zones and weights");
  }
  Expect(
      plan.policy == podreg::CallPolicy{.retries = 2, .retry_on = "internal", .eject_percent = 50},
      "policy");

  const podreg::Target target = Must(podreg::ParseTarget("pay(version=2,port=grpc)"));
  podreg::Filter filter{.version = "2"};
  Must(filter.Add("port", "grpc"));
  Expect(target == podreg::Target{.service = "pay", .filter = filter}, "target");
  Expect(Must(podreg::ParseNameOrTarget("a@b")).service == "a@b", "name");
  Expect(podreg::Select(snapshot, filter).at(0).nodes.at(0).pod == "young", "filter");
  const podreg::Resolution resolution = Must(podreg::TargetResolver(target).Resolve(*registry));
  Expect(resolution.groups.at(0).endpoints.at(0).port == 9000, "resolution");

  const auto selector = Must(podreg::Selector::Create(registry, "pay(version=1)",
                                                      {.zone = "a", .namespace_name = "default"}));
  const podreg::Choice first = Must(selector.PickWith({.call = {.deadline = podreg::After(60s)}}));
  Expect(first.node().pod == "near" && first.version() == "1", "pick");
  Expect(Must(selector.NewPicker().PickWith({.tried = {first.node()}})).node().pod == "other",
         "retry");
}

void JoinOtherFleets(const std::shared_ptr<podreg::Client>& client) {
  const auto kratos =
      Must(podreg::MemoryCluster().AddPod("pod", {},
                                          {.dialects = {podreg::Dialect::kKratos},
                                           .extra = {{"container-ports", "9000/grpc"}},
                                           .include_cordoned = true}));
  Must(kratos->Register({.name = "pricing", .nodes = {{.address = ":9000"}}}));
  Expect(Must(kratos->GetService("pricing"))[0].nodes.at(0).port() == 9000, "Kratos");

  const auto services = Must(podreg::OpenRegistry("services", {.client = client}));
  Expect(absl::IsNotFound(services->GetService("absent").status()), "no such Service");
  Expect(!services->Register({.name = "web", .nodes = {{.address = ":80"}}}).ok(), "read-only");
}

void LookUpInAnInformer(const std::shared_ptr<podreg::Client>& client) {
  const auto informer = Must(podreg::SharedInformer::Open(
      client, {.resource = podreg::Resource::Pods(), .field_selector = "metadata.name=pod-a"}));
  Must(informer.WaitForSync());
  Expect(informer.health().synced() && Must(informer.List()).size() == 1, "list");
  std::atomic<bool> found = false;
  Must(Must(informer.Subscribe({.on_add = [&](const podreg::ObjectPtr& pod) {
         found = informer.Get(pod->namespace_name(), pod->name()).ok();
       }})).WaitForSync());
  Expect(found, "a handler's lookup");
}

}  // namespace

int main(int argc, char** argv) {
  podreg::SetLogSink(
      [](podreg::LogLevel /*level*/, std::string_view text) { std::cerr << text << "\n"; });
  const auto client = Must(podreg::Connect({.request_timeout = 60s, .interactive = false}));
  const auto registry = Must(podreg::OpenRegistry(
      "kubernetes", {.client = client, .pod = "pod-a", .daemon = argc > 1 ? argv[1] : ""}));
#ifdef WITH_GRPC
  Must(podreg::EnableGrpcResolver(registry, {.zone = "a"}));
  const auto server = Must(podreg::XdsServer::Start(
      registry, {.address = "127.0.0.1:0", .reserved_descriptors = 64, .stall_timeout = 10s}));
  Expect(server.stats().refused_connections == 0, "xDS");
  Expect(podreg::XdsBootstrap("podregd:18000", "zone-a").find("zone-a") != std::string::npos,
         "bootstrap");
  Expect(!podreg::GrpcServing().Update({}).ok(), "no server");
#endif
  UpdateInPlace(registry);
  DirectTraffic();
  JoinOtherFleets(client);
  LookUpInAnInformer(client);
  std::cout << "ok\n";
}

// A program written against release 0.1. It must compile and pass, unchanged, with every later
// release: add to it, and never edit what is here.
// It needs a cluster with the ready pod "pod-a", and prints "ok".
#include <podreg/registry/follow.h>
#include <podreg/registry/memory.h>
#include <podreg/registry/registry.h>
#include <podreg/registry/selector.h>
#include <podreg/watcher/deployments.h>
#include <podreg/watcher/events.h>
#include <podreg/watcher/informer.h>
#include <podreg/watcher/notifier.h>
#include <podreg/watcher/services.h>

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

void RegisterResolveAndWatch(const std::shared_ptr<podreg::Registry>& registry) {
  const podreg::Deadline deadline = podreg::After(60s);
  Must(registry->WaitForSync("greeter", {.deadline = deadline}));
  podreg::Watcher watch;
  watch = Must(registry->Watch({.service = "greeter", .replay = true}));
  podreg::Service greeter{.name = "greeter", .version = "1.2", .nodes = {{.address = ":50051"}}};
  greeter.endpoints.push_back(
      {.name = "Greet", .request = podreg::Value{.name = "r", .type = "R"}});

  podreg::Announcement announcement;
  announcement = Must(registry->Announce(greeter));
  Must(announcement.WaitUntilRegistered(deadline));
  Expect(announcement.report().state == podreg::AnnouncementReport::State::kRegistered, "report");
  Expect(Must(watch.Next(deadline)).action == podreg::Action::kCreate, "create");
  const podreg::Snapshot versions = Must(registry->GetService("greeter"));
  Expect(versions.size() == 1 && versions[0].nodes.at(0).pod == "pod-a", "snapshot");
  Expect(Must(registry->ListServices()) == versions.versions(), "list");
  Expect(Must(registry->Explain("greeter")).at(0).live, "explain");
  Expect(registry->Health().synced() && registry->Stats().errors == 0, "health");

  const auto selector =
      Must(podreg::Selector::Create(registry, "greeter", {.strategy = podreg::Strategy::kRandom}));
  const podreg::Choice choice = Must(selector.NewPicker().Pick());
  Expect(choice.node().address.ends_with(":50051"), "pick");
  choice.ReportSuccess();

  std::atomic<int> calls = 0;
  const auto count = [&](const auto& /*anything*/) { ++calls; };
  Must(Must(registry->Subscribe({.service = "greeter", .replay = true}, count))
           .WaitForSync(deadline));
  Must(Must(podreg::Follow(registry, "greeter", count)).WaitForSync(deadline));
  Expect(calls == 2, "callbacks");

  Must(announcement.Withdraw());
  Expect(podreg::ToString(Must(watch.Next(deadline)).action) == "delete", "delete");
  Expect(absl::IsNotFound(registry->GetService("greeter").status()), "not found");
  Must(registry->Register(greeter));
  Must(registry->Deregister(greeter));
}

void WatchResources(const std::shared_ptr<podreg::Client>& client) {
  std::atomic<bool> seen = false;
  const podreg::Query query{.resource = podreg::Resource::Pods(),
                            .field_selector = "metadata.name=pod-a"};
  const podreg::InformerHandlers handlers{
      .on_add = [&](const podreg::ObjectPtr& pod) { seen = pod->pod_ready(); }};
  Must(Must(podreg::Inform(client, query, handlers)).WaitForSync());
  Expect(seen && Must(client->List(query)).objects.size() == 1, "informer");
  const podreg::Object made({.name = "made", .labels = {{"app", "web"}}});
  std::string labels;
  for (const auto& [key, value] : made.labels()) labels.append(key).append("=").append(value);
  Expect(labels == "app=web" && made.annotations().empty(), "labels");
  Expect(Must(client->Discover("po")).plural == "pods", "discovery");

  seen = false;
  Must(Must(podreg::ListenToEvents(client, {.kinds = {"Pod"}},
                                   [&](const podreg::ResourceEvent& event) {
                                     if (event.name == "pod-a")
                                       seen = podreg::ToString(event.operation) == "create";
                                   }))
           .WaitForSync());
  Expect(seen, "events");

  const auto notifier = Must(podreg::Notifier::Start(
      [&](const auto& trigger) { return podreg::WatchEndpoints(client, "", "web", trigger); },
      {.window = 1s}));
  Must(notifier.Next());
  notifier.Kill();
  Must(notifier.Wait());

  Expect(Must(podreg::DeploymentCache::Open(client)).ToJson() == "{}", "deployments");
  const podreg::MemoryDeploymentCache deployments;
  deployments.Set({.name = "web", .replicas = 1, .ready_replicas = 1});
  Must(deployments.WaitForReady("web", 1, podreg::kNoDeadline));
}

}  // namespace

int main() {
  podreg::SetLogSink(
      [](podreg::LogLevel /*level*/, std::string_view text) { std::cerr << text << "\n"; });
  const auto client = Must(podreg::Connect({.request_timeout = 60s}));
  const auto registry = Must(podreg::OpenRegistry(
      "kubernetes", {.client = client, .dialects = {podreg::Dialect::kMicroMu}, .pod = "pod-a"}));
#ifdef WITH_GRPC
  Must(podreg::EnableGrpcResolver(registry));
  Expect(Must(podreg::XdsServer::Start(registry, {.address = "127.0.0.1:0"})).port() > 0, "xDS");
  Expect(!podreg::AnnounceGrpcServer(*registry, {}, nullptr, {.drain = 1s}).ok(), "no server");
#endif
  RegisterResolveAndWatch(registry);
  RegisterResolveAndWatch(Must(podreg::MemoryCluster().AddPod("pod-a")));
  WatchResources(client);
  std::cout << "ok\n";
}

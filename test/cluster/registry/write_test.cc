#include <csignal>
#include <future>

#include "podreg/watcher/informer.h"
#include "registry/sources/api_server_pods.h"
#include "test/cluster/registry/announcing.h"
#include "test/support/sockets.h"

namespace podreg::test {
namespace {

using State = AnnouncementReport::State;

const Service kService{.name = "s", .version = "1", .nodes = {{.address = ":8080"}}};

struct Outage : Announcing {
  Relay relay{cluster.port()};
  RegistryOptions options = space.Options("p");
  std::shared_ptr<Registry> registry;

  Outage() {
    options.connection.server = relay.url();
    options.announce_timeout = 300ms;
    registry = Must(OpenRegistry("kubernetes", options));
  }

  std::vector<Announcement> AnnounceForty() const {
    std::vector<Announcement> announcements;
    for (int i = 0; i < 40; ++i) {
      announcements.push_back(
          Must(registry->Announce({.name = Cat("s", i), .nodes = kService.nodes})));
      Must(announcements.back().WaitUntilRegistered(Soon()));
    }
    return announcements;
  }
};

TEST_CASE_METHOD(Announcing, "a killed process's entry expires with its container", "[write]") {
  std::optional<Process> process(RunScript("sleep 600"));
  CHECK(NextLine(watch) == created);
  process.reset();
  space.SetRestarts("p", 1);
  CHECK(NextLine(watch) == deleted);
  CHECK(Stamp() == "0");
  CHECK(Contains(Must(reader->Explain("s")).at(0).reason, "announced at 0 container restarts"));
  process.emplace(RunScript("sleep 600"));
  CHECK(NextLine(watch) == created);
}

TEST_CASE_METHOD(Announcing, "a sidecar's restart withdraws the node only briefly", "[write]") {
  const Announcement announcement = Must(space.Open("p")->Announce(kService));
  CHECK(NextLine(watch) == created);
  space.SetRestarts("p", 0, 1);
  CHECK(Lines{NextLine(watch), NextLine(watch)} == Lines{deleted, created});
  space.SetRestarts("p", 0, 1, 1);
  CHECK(Lines{NextLine(watch), NextLine(watch)} == Lines{deleted, created});
  CHECK(Stamp() == "2");
}

TEST_CASE_METHOD(Announcing, "a restart that is reported late is stamped again", "[write]") {
  std::optional<Process> crashed(RunScript("sleep 600"));
  CHECK(NextLine(watch) == created);
  crashed.reset();
  const Announcement successor = Must(space.Open("p")->Announce(kService));
  CHECK(Stamp() == "0");
  space.SetRestarts("p", 1);
  CHECK(Lines{NextLine(watch), NextLine(watch)} == Lines{deleted, created});
  CHECK(Stamp() == "1");
}

TEST_CASE_METHOD(Announcing, "an announcement restores an entry that is removed", "[write]") {
  const Announcement announcement = Must(space.Open("p")->Announce(kService));
  const Outcome removal = Run(Podreg({"deregister", "s", "--pod", "p"}));
  CHECK(Refused(removal, 0, "it will restore the entry"));
  CHECK(Lines{NextLine(watch), NextLine(watch), NextLine(watch)} ==
        Lines{created, deleted, created});
  space.Annotate("p", "micro.mu/service-s", "corrupt");
  CHECK(Lines{NextLine(watch), NextLine(watch)} == Lines{deleted, created});
}

TEST_CASE_METHOD(Announcing, "a replaced announcement leaves the entry alone", "[write]") {
  std::optional first = Must(space.Open("p")->Announce(kService));
  const Announcement second = Must(space.Open("p")->Announce(kService));
  const std::string version = space.MetadataField("p", "resourceVersion");
  CHECK(Eventually([&] { return first->report().state == State::kReplaced; }));
  CHECK(Fails(first->WaitUntilRegistered(), Code::kCancelled, "replaced"));
  first.reset();
  CHECK(space.MetadataField("p", "resourceVersion") == version);
  space.DeletePod("p");
  CHECK(Eventually([&] { return second.report().state == State::kFailed; }));
}

TEST_CASE_METHOD(Announcing, "an announcement gives Go readers the IP once there is one",
                 "[write]") {
  space.AddPod("late", {.running = false});
  const Announcement announcement = Must(space.Open("late")->Announce(kService));
  space.StartPod("late", "127.0.0.5");
  CHECK(Eventually([&] {
    return JsonAt(space.Annotations("late").at("micro.mu/service-s"), "nodes/0/address") ==
           "127.0.0.5:8080";
  }));
}

TEST_CASE_METHOD(Announcing, "an announcement made in an outage goes through after it", "[write]") {
  Relay relay(cluster.port());
  relay.Cut();
  RegistryOptions options = space.Options("p");
  options.connection.server = relay.url();
  const Announcement announcement =
      Must(Must(OpenRegistry("kubernetes", options))->Announce(kService));
  CHECK(announcement.report().state == State::kPending);
  CHECK(Fails(announcement.report().error, Code::kUnavailable, relay.url()));
  CHECK(Fails(announcement.WaitUntilRegistered(After(1ms)), Code::kDeadlineExceeded,
              "still pending"));
  relay.Restore();
  CHECK(announcement.WaitUntilRegistered(Soon()).ok());
  CHECK(NextLine(watch) == created);
}

TEST_CASE_METHOD(Announcing, "withdrawing from a frozen server gives up", "[write]") {
  RegistryOptions options = space.Options("p");
  // Only announce_timeout can end the withdrawal before the test's own limit does.
  options.timeout = options.connection.request_timeout = 24h;
  options.announce_timeout = 300ms;
  const Announcement announcement =
      Must(Must(OpenRegistry("kubernetes", options))->Announce(kService));
  Must(announcement.WaitUntilRegistered(Soon()));
  cluster.SignalApiServer(SIGSTOP);
  const absl::Status status = announcement.Withdraw();
  cluster.SignalApiServer(SIGCONT);
  CHECK(Fails(status, Code::kDeadlineExceeded, "cannot withdraw"));
}

TEST_CASE_METHOD(Announcing, "a patch does not land on what another writer has changed",
                 "[write]") {
  RegistryOptions options = space.Options("p");
  Must(internal::SetUpClient(options));
  const auto pods = internal::MakeApiServerPods(options);
  if (GENERATE(false, true)) space.Annotate("p", "micro.mu/service-s", "at first");
  const ObjectPtr read = Must(pods->ReadOwnPod({}));
  space.Annotate("p", "micro.mu/service-s", "theirs");
  CHECK_FALSE(
      pods->PatchOwnPod(*read, {.labels = {}, .annotations = {{"micro.mu/service-s", "ours"}}}, {})
          .ok());
  CHECK(space.Annotations("p").at("micro.mu/service-s") == "theirs");
}

TEST_CASE_METHOD(Announcing, "the labels of a new entry do not bring a leftover to life",
                 "[write]") {
  space.Annotate("p", "micro.mu/service-s", R"({"name":"s","nodes":[{"address":"leftover:1"}]})");
  Must(space.Open("p")->Register(kService));
  CHECK(NextLine(watch) == created);
}

TEST_CASE_METHOD(Announcing, "an entry stays dead when the restart count falls back", "[write]") {
  space.SetContainer("p", "first", 0);
  std::optional<Process> process(RunScript("sleep 600"));
  CHECK(NextLine(watch) == created);
  process.reset();
  space.SetContainer("p", "second", 1);
  CHECK(NextLine(watch) == deleted);
  space.SetContainer("p", "third", 0);
  CHECK(Contains(Must(reader->Explain("s")).at(0).reason, "had other containers"));
  CHECK(Resolve(*space.Open(), "s").empty());
  const Announcement successor = Must(space.Open("p")->Announce(kService));
  CHECK(NextLine(watch) == created);
  space.SetContainer("p", "a sidecar's", 0);
  CHECK(Lines{NextLine(watch), NextLine(watch)} == Lines{deleted, created});
}

TEST_CASE_METHOD(Announcing, "a wildcard address follows the pod's IPs", "[write]") {
  space.AddPod("dual", {.running = false});
  space.StartPod("dual", "fd00::1", "127.0.0.2");
  Must(space.Open("dual")->Register(
      {.name = "s",
       .nodes = {
           {"a", ":1"}, {"b", "[::]:2"}, {"c", "0.0.0.0:3"}, {"d", "127.0.0.2:4"}, {"e", ":5"}}}));
  const auto addresses = [&](Action action) {
    const Result result = Must(watch.Next(Soon()));
    CHECK(result.action == action);
    Lines all;
    for (const Node& node : result.service.nodes) all.push_back(node.address);
    return all;
  };
  CHECK(addresses(Action::kCreate) ==
        Lines{"[fd00::1]:1", "[fd00::1]:2", "127.0.0.2:3", "127.0.0.2:4", "[fd00::1]:5"});
  Must(space.Open("dual")->Deregister({.name = "s", .nodes = {{.id = "b"}}}));
  CHECK(addresses(Action::kDelete) == Lines{"[fd00::1]:2"});
  space.StartPod("dual", "fd00::9", "127.0.0.9");
  CHECK(addresses(Action::kUpdate) == Lines{"[fd00::9]:1", "127.0.0.9:3", "[fd00::9]:5"});
  space.StartPod("dual", "fd00::9");
  CHECK(addresses(Action::kUpdate) == Lines{"[fd00::9]:3"});
  CHECK(JsonAt(space.Annotations("dual").at("micro.mu/service-s"), "nodes/1/address") ==
        "127.0.0.2:3");
}

TEST_CASE_METHOD(Announcing,
                 "Go readers get a delete for a dead process's nodes, and no live node has a gap",
                 "[write]") {
  const auto [restarted, port, version, removed] =
      GENERATE(std::tuple(true, ":8081", "1", true), std::tuple(true, ":8080", "2", true),
               std::tuple(true, ":8080", "1", false), std::tuple(false, ":8081", "1", false));
  std::optional<Process> process(RunScript("sleep 600"));
  CHECK(NextLine(watch) == created);
  process.reset();
  if (restarted) space.SetRestarts("p", 1);
  // As go-micro's watcher has it: an annotation that goes is a delete.
  Recorder<bool> present;
  const Subscription go =
      Must(Inform(Must(Connect(space.Options().connection)), {.resource = Resource::Pods()},
                  {.on_update = [&](const ObjectPtr&, const ObjectPtr& pod) {
                    present.Add(!pod->annotations().empty());
                  }}));
  Must(go.WaitForSync(Soon()));
  const Announcement successor = Must(
      space.Open("p")->Announce({.name = "s", .version = version, .nodes = {{.address = port}}}));
  if (removed) CHECK_FALSE(present.Next());
  CHECK(present.Next());
}

TEST_CASE_METHOD(Outage, "a withdrawal that failed is OK only once the entry is gone", "[write]") {
  const Announcement announcement = Must(registry->Announce(kService));
  Must(announcement.WaitUntilRegistered(Soon()));
  relay.Cut();
  for (int call = 0; call < 2; ++call) CHECK_FALSE(announcement.Withdraw().ok());
  CHECK(NextLine(watch) == created);
  relay.Restore();
  CHECK(NextLine(watch) == deleted);
  CHECK(Eventually([&] { return announcement.Withdraw().ok(); }));
}

TEST_CASE_METHOD(Outage, "a later Register wins over an announcement that is pending", "[write]") {
  relay.Cut();
  const Announcement announcement = Must(registry->Announce(kService));
  CHECK(registry->Health().state == HealthReport::State::kStale);
  CHECK(Contains(registry->Health().last_error.ToString(), "cannot announce \"s\""));
  relay.Restore();
  Must(registry->Register({.name = "s", .version = "later", .nodes = {{"n", "h:1"}}}));
  CHECK(announcement.report().state == State::kReplaced);
  CHECK(registry->Health().synced());
  Must(announcement.Withdraw());
  CHECK(Resolve(*space.Open(), "s") == Lines{"s@later n=h:1"});
}

TEST_CASE_METHOD(Outage, "40 announcements share their patches", "[write]") {
  const auto patches = [&] {
    return cluster.Metric("apiserver_request_total{",
                          {"resource=\"pods\"", "verb=\"PATCH\"", "subresource=\"\""});
  };
  const auto live = [&] { return Must(reader->ListServices()).size(); };
  std::vector<Announcement> announcements = AnnounceForty();
  REQUIRE(Eventually([&] { return live() == 40; }));
  double before = patches();
  space.SetRestarts("p", 0, 1);
  REQUIRE(Eventually([&] {
    return std::ranges::all_of(Must(reader->Explain("s39")), &Explanation::live) && live() == 40;
  }));
  CHECK(patches() - before <= 3);

  // The server stands still until all have asked.
  before = patches();
  cluster.SignalApiServer(SIGSTOP);
  {
    std::vector<std::jthread> threads;
    for (const Announcement& one : announcements)
      threads.emplace_back([&] { one.Withdraw().IgnoreError(); });
  }
  cluster.SignalApiServer(SIGCONT);
  CHECK(Eventually([&] { return space.Annotations("p").empty(); }));
  CHECK(patches() - before <= 3);
}

TEST_CASE_METHOD(Outage, "announcements that end in an outage wait for one timeout, not one each",
                 "[write]") {
  options.announce_timeout = 3s;
  registry = Must(OpenRegistry("kubernetes", options));
  std::vector<Announcement> announcements = AnnounceForty();
  relay.Cut();
  // Forty timeouts would outlast this wait.
  auto ending = std::async(std::launch::async, [&] { announcements.clear(); });
  const bool ended = ending.wait_for(60s) == std::future_status::ready;
  relay.Restore();
  CHECK(ended);
  CHECK(Eventually([&] { return space.Annotations("p").empty(); }));
}

TEST_CASE_METHOD(Announcing, "a patch lands although another controller has changed the pod",
                 "[write]") {
  RegistryOptions options = space.Options("p");
  Must(internal::SetUpClient(options));
  const auto pods = internal::MakeApiServerPods(options);
  // The server compares what it overwrites as text.
  space.Annotate("p", "micro.mu/service-s", "<a href=\"x\">&\\ é\u2028\u2029😀\n\t\r\x7f/");
  const ObjectPtr read = Must(pods->ReadOwnPod({}));
  space.Annotate("p", "theirs", "1");
  space.SetReady("p", false);
  Must(pods->PatchOwnPod(*read, {.labels = {}, .annotations = {{"micro.mu/service-s", "\b\x1b"}}},
                         {}));
  Must(space.Open("p")->Register(kService));
  CHECK(space.Annotations("p").at("theirs") == "1");
  CHECK(JsonAt(space.Annotations("p").at("micro.mu/service-s"), "name") == "s");
}

TEST_CASE_METHOD(Announcing, "a program ends cleanly with a global registry, or while it connects",
                 "[write]") {
  const std::string way = GENERATE("global", "connecting");
  for (int run = 0; run < 200; ++run) {
    const Outcome outcome = Run({BuiltProgram("exits"), way},
                                {.env = {{"KUBECONFIG", space.kubeconfig()}, {"POD_NAME", "p"}}});
    INFO(way << " " << run << ": " << outcome.err);
    REQUIRE(outcome.code == 0);
  }
  CHECK(space.Annotations("p").empty());
}

TEST_CASE_METHOD(Announcing, "a child of fork exits at once, and leaves its parent's entry",
                 "[write]") {
  space.Grant("apps", "deployments", R"(["list","watch"])");
  CHECK(MustRun({BuiltProgram("exits"), "fork"},
                {.env = {{"KUBECONFIG", space.kubeconfig()}, {"POD_NAME", "p"}}}) ==
        "create update\n");
  CHECK(Lines{NextLine(watch), NextLine(watch), NextLine(watch)} ==
        Lines{created, "update s@1 " + NodeOf("p"), deleted});
}

}  // namespace
}  // namespace podreg::test

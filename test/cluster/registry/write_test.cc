#include <csignal>

#include "registry/sources/api_server_pods.h"
#include "test/cluster/fixture.h"
#include "test/support/sockets.h"

namespace podreg::test {
namespace {

using State = AnnouncementReport::State;

const Service kService{.name = "s", .version = "1", .nodes = {{.address = ":8080"}}};

struct Announcing : InCluster {
  Announcing() { space.AddPod("p"); }

  Argv RunScript(const std::string& script, const std::string& drain = "2s") const {
    return Podreg({"run", "s", "--version", "1", "--address", ":8080", "--pod", "p", "--drain",
                   drain, "--", "sh", "-c", script});
  }

  std::string Stamp() const {
    return JsonAt(space.Annotations("p").at("micro.mu/service-s"), "podreg/restarts");
  }

  std::shared_ptr<Registry> reader = space.Open();
  Watcher watch = Must(reader->Watch({.service = "s"}));
  std::string created = "create s@1 " + NodeOf("p");
  std::string deleted = "delete s@1 " + NodeOf("p");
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
  options.client = Must(Connect(options.connection));
  const auto pods = Must(internal::MakeApiServerPods(options));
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

TEST_CASE_METHOD(Announcing, "run passes on signals and the exit code", "[write]") {
  Process process(RunScript("trap 'exit 7' USR1; echo up; while :; do sleep 0.05; done"));
  process.AwaitOutput("up");
  process.Signal(SIGUSR1);
  CHECK(process.Wait() == 7);
  CHECK(Lines{NextLine(watch), NextLine(watch)} == Lines{created, deleted});
  CHECK(Run(RunScript("kill -9 $$")).code == 128 + SIGKILL);
  CHECK(Refused(Run(Podreg({"run", "s", "--address", ":1", "--pod", "p", "--", "/no/such"})), 127,
                "cannot run"));
  CHECK(Refused(Run(Podreg({"run", "s", "--address", ":1", "--pod", "q", "--", "echo", "ran"})), 3,
                "no pod"));
  CHECK(space.Annotations("p").empty());
}

TEST_CASE_METHOD(Announcing, "run passes on signals while a withdrawal is stuck", "[write]") {
  Process process(
      RunScript("trap 'echo stopping; exit 0' TERM; trap 'echo serving' USR1; echo up; while :; do "
                "sleep 0.05; done"));
  process.AwaitOutput("up");
  cluster.SignalApiServer(SIGSTOP);
  process.Signal(SIGINT);
  process.Signal(SIGTERM);
  const bool stopped = Eventually([&] { return Contains(process.out(), "stopping"); });
  cluster.SignalApiServer(SIGCONT);
  CHECK((stopped && process.Wait() == 0));
  CHECK_FALSE(Contains(process.err(), "cannot withdraw"));
}

TEST_CASE_METHOD(Announcing, "run withdraws, drains, and only then stops the command", "[write]") {
  const bool endless_drain = GENERATE(false, true);
  Process process(
      RunScript("trap 'echo stopping; exit 0' TERM; trap 'echo serving' USR1; echo up; "
                "while :; do sleep 0.05; done",
                endless_drain ? "24h" : "10ms"));
  process.AwaitOutput("up");
  process.Signal(SIGTERM);
  CHECK(Lines{NextLine(watch), NextLine(watch)} == Lines{created, deleted});
  if (endless_drain) {
    process.Signal(SIGUSR1);
    process.AwaitOutput("serving");
    CHECK_FALSE(Contains(process.out(), "stopping"));
    process.Signal(SIGTERM);
  }
  CHECK(process.Wait() == 0);
  CHECK(Contains(process.out(), "stopping"));
}

}  // namespace
}  // namespace podreg::test

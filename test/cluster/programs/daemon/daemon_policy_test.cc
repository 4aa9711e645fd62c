// Policies through podregd: its readers, its answers, and a Role that lacks Services.
#include "test/cluster/plugins/grpc/ads_client.h"
#include "test/cluster/policies.h"
#include "test/cluster/programs/daemon/daemon_fixture.h"

namespace podreg::test {
namespace {

struct Relaying : WithDaemon {
  Relaying() {
    space.AddPod("old", OfVersion("1", "127.0.0.2"));
    space.AddPod("new", OfVersion("2", "127.0.0.3"));
    AnnotateService(space, "s", {{"podreg/aborted", "2"}, {"podreg/zones", "sometimes"}});
  }

  Outcome AsReader(Argv arguments) const {
    arguments.insert(arguments.begin(), {BuiltProgram("podreg"), "--daemon", Url("")});
    return Run(arguments);
  }
};

TEST_CASE_METHOD(Relaying, "readers have podregd's policies, with no watch of their own",
                 "[remote]") {
  LaunchReady();
  const Selector selector =
      Must(Selector::Create(Must(OpenRegistry("kubernetes", {.daemon = Url("")})), "s"));
  CHECK(VersionsPicked(selector) == std::set<std::string>{"1"});
  CHECK(Eventually([&] { return cluster.OpenWatches("services") == 1; }));
  for (const char* command : {"route", "policy"}) {
    const Outcome direct = Run(Podreg({command, "s"}));
    const Outcome through = AsReader({command, "s"});
    CHECK(Contains(direct.out, "  aborted: 2\n"));
    CHECK(Contains(direct.err, "sometimes"));
    CHECK(through.out + through.err == direct.out + direct.err);
  }
  CHECK(JsonAt(Get("/v1/routes").body, "0/policy/holder") == "s");
  CHECK(Contains(JsonAt(Get("/v1/routes").body, "0/problems/0"), "sometimes"));
  CHECK(AsReader(
            {"--kubeconfig", cluster.admin_kubeconfig(), "-n", space.name(), "split", "s", "2=25"})
            .code == 0);
  CHECK(ComesToPick(selector, {"1", "2"}));
  CHECK(JsonAt(Get("/v1/routes").body, "0/versions/1/percent") == "25%");
}

TEST_CASE_METHOD(Relaying, "a podregd with the Role of 0.2 serves everyone, and says what it lacks",
                 "[remote]") {
  LaunchReady();
  const Selector reader =
      Must(Selector::Create(Must(OpenRegistry("kubernetes", {.daemon = Url("")})), "s"));
  CHECK(VersionsPicked(reader) == std::set<std::string>{"1"});
  std::optional<AdsClient> before(std::in_place, xds_port);
  before->Want(kAssignmentType, {"s"});
  CHECK(before->Next() == "s[127.0.0.2:8080]");
  const std::string version = before->version;
  before.reset();

  space.AddAccount("old-role");
  space.Grant("", "pods", R"(["list","watch"])",
              Cat("system:serviceaccount:", space.name(), ":old-role"));
  daemon.emplace(Argv{BuiltProgram("podregd"), "--kubeconfig",
                      cluster.Kubeconfig(space.IssueToken("old-role"), space.name()), "--xds",
                      Cat("127.0.0.1:", xds_port), "--http", Cat("127.0.0.1:", http_port)});
  CHECK(HasMetric("podreg_synced 1"));
  space.AddPod("later", OfVersion("3", "127.0.0.4"));
  CHECK(ComesToPick(reader, {"1", "3"}));
  AdsClient after(xds_port);
  after.version = version;
  after.Want(kAssignmentType, {"s"});
  CHECK(Contains(after.Next(), "127.0.0.4:8080"));
  const Outcome route = AsReader({"route", "s"});
  CHECK(route.code == 0);
  CHECK(Contains(route.out, "Policy: none, as far as is known; policies are not followed"));
  CHECK(std::ranges::count(route.err, '\n') == 1);
  CHECK(AsReader({"get", "s"}).err.empty());
  CHECK(Contains(JsonAt(Get("/v1/routes").body, "0/problems/0"), "on services"));
  const std::string log = daemon->err();
  CHECK(log.find("on services") != std::string::npos);
  CHECK(log.find("on services") == log.rfind("on services"));
}

}  // namespace
}  // namespace podreg::test

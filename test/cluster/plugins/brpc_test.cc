#include "test/cluster/policies.h"
#include "test/cluster/programs/daemon/daemon_fixture.h"
// brpc's logging defines a CHECK of its own.
#pragma push_macro("CHECK")
#undef CHECK
#include <brpc/channel.h>
#include <brpc/server.h>
#include <bthread/bthread.h>
#undef CHECK
#pragma pop_macro("CHECK")

#include <future>
#include <list>

#include "podreg/brpc/naming_service.h"
#include "test/support/sockets.h"

namespace podreg::test {
namespace {

struct Brpc : WithDaemon {
  std::list<brpc::Server> servers;

  // A real brpc server, whose /version page answers `version`.
  Announcement Serve(const std::string& pod, const std::string& version,
                     const Metadata& metadata = {}) {
    const std::string address = Cat("127.0.0.1:", FreePort());
    servers.emplace_back().set_version(version);
    REQUIRE(servers.back().Start(address.c_str(), nullptr) == 0);
    space.AddPod(pod);
    return Must(
        space.Open(pod)->Announce({.name = "greeter",
                                   .version = version,
                                   .metadata = metadata,
                                   .nodes = {{.address = address}, {"named", "db.invalid:1"}}}));
  }

  static std::unique_ptr<brpc::Channel> Dial(const std::string& url, const char* balancer = "rr") {
    brpc::ChannelOptions options;
    options.protocol = "http";
    options.timeout_ms = 60000;
    auto channel = std::make_unique<brpc::Channel>();
    return channel->Init(url.c_str(), balancer, &options) == 0 ? std::move(channel) : nullptr;
  }

  static std::string Call(brpc::Channel& channel) {
    brpc::Controller call;
    call.http_request().uri() = "/version";
    channel.CallMethod(nullptr, &call, nullptr, nullptr, nullptr);
    return call.Failed() ? "failed" : call.response_attachment().to_string();
  }

  static bool Answers(brpc::Channel& channel, const std::set<std::string>& expected) {
    return Eventually([&] {
      std::set<std::string> answers;
      for (int i = 0; i < 4; ++i) answers.insert(Call(channel));
      return answers == expected;
    });
  }
};

TEST_CASE_METHOD(Brpc, "a brpc channel follows the registry, and stops following with its end") {
  RegistryOptions options = space.Options();
  options.idle_timeout = 100ms;
  const auto registry = Must(OpenRegistry("kubernetes", options));
  Must(EnableBrpcNaming(registry));
  CHECK(Fails(EnableBrpcNaming(registry), Code::kAlreadyExists));
  auto all = Dial("podreg://greeter");
  auto second_only = Dial("podreg://greeter@2");
  REQUIRE(all);
  REQUIRE(second_only);
  CHECK(Answers(*all, {"failed"}));
  const Announcement first = Serve("a", "1");
  CHECK(MustRun({BuiltProgram("brpc_client")}, {.env = {{"KUBECONFIG", space.kubeconfig()}}}) ==
        "1\n");
  const Announcement second = Serve("b", "2");
  CHECK(Answers(*all, {"1", "2"}));
  CHECK(Answers(*second_only, {"2"}));
  space.SetReady("b", false);
  CHECK(Answers(*all, {"1"}));
  CHECK(registry->Stats().nodes_per_service.size() == 1);
  all.reset();
  second_only.reset();
  CHECK(Eventually([&] { return registry->Stats().nodes_per_service.empty(); }));
}

TEST_CASE_METHOD(Brpc, "a brpc channel reads through podregd, with no credentials", "[remote]") {
  const Announcement first = Serve("a", "1");
  LaunchReady();
  CHECK(MustRun({BuiltProgram("brpc_client")}, {.env = {{"PODREG_DAEMON", Url("")}}}) == "1\n");
  Must(EnableBrpcNaming(Must(OpenRegistry("kubernetes", {.daemon = Url("")})), "remote"));
  const auto channel = Dial("remote://greeter");
  REQUIRE(channel);
  const Announcement second = Serve("b", "2");
  CHECK(Answers(*channel, {"1", "2"}));
  space.SetReady("a", false);
  CHECK(Answers(*channel, {"2"}));
}

TEST_CASE_METHOD(Brpc, "wrr and wr follow weights, shares and the policy, and rr takes turns") {
  const std::string balancer = GENERATE("wrr", "wr", "rr");
  const Announcement heavy = Serve("a", "1", {{"weight", "3"}});
  const Announcement light = Serve("b", "2");
  Must(EnableBrpcNaming(space.Open(), "with-" + balancer));
  const auto channel = Dial(Cat("with-", balancer, "://greeter"), balancer.c_str());
  REQUIRE(channel);
  CHECK_FALSE(Dial(Cat("with-", balancer, "://greeter(version)")));
  std::map<std::string, int> answers;
  int failed = 0;
  const auto gets = [&](const std::string& version, int percent) {
    return Eventually([&] {
      answers.clear();
      for (int i = 0; i < 3000; ++i) ++answers[Call(*channel)];
      failed += answers["failed"];
      return std::abs((answers[version] / 30) - percent) <= 3;
    });
  };
  CHECK(gets("1", balancer == "rr" ? 50 : 75));
  const Announcement canary = Serve("c", "3", {{"podreg.share", "10"}});
  CHECK(gets("3", balancer == "rr" ? 33 : 10));
  Service all = Must(space.Open()->GetService("greeter"))[2];
  all.metadata["podreg.share"] = "100";
  auto updated = std::async(std::launch::async, [&] { return canary.Update(all); });
  CHECK(gets("3", 100));
  CHECK(updated.get().ok());
  AnnotateService(space, "greeter", {{"podreg/split", "3=40"}});
  CHECK(gets("3", balancer == "rr" ? 33 : 40));
  AnnotateService(space, "greeter", {{"podreg/aborted", "3"}});
  CHECK(gets("3", 0));
  CHECK(failed == 0);
}

TEST_CASE_METHOD(Brpc, "a channel that starts in an outage recovers") {
  const Announcement announcement = Serve("a", "1");
  relay.Cut();
  RegistryOptions options = space.Options();
  options.connection.server = relay.url();
  Must(EnableBrpcNaming(Must(OpenRegistry("kubernetes", options)), "outage"));
  const auto channel = Dial("outage://greeter");
  REQUIRE(channel);
  relay.Restore();
  CHECK(Answers(*channel, {"1"}));
}

TEST_CASE_METHOD(Brpc, "more waiting channels than workers leave bthreads running") {
  std::atomic<bool> release = false;
  const ScriptedServer silent([&](const Exchange&) { Eventually([&] { return release.load(); }); });
  Must(EnableBrpcNaming(Must(OpenRegistry("kubernetes", {.connection = {.server = silent.url()}})),
                        "silent"));
  std::vector<std::future<bool>> dials;
  const int count = 2 * bthread_getconcurrency();
  for (int i = 0; i < count; ++i) {
    dials.push_back(
        std::async(std::launch::async, [i] { return Dial(Cat("silent://s", i)) != nullptr; }));
  }
  CHECK(Eventually([&] { return std::ssize(silent.requests()) >= count; }));
  static std::atomic<bool> ran = false;
  bthread_t id = 0;
  bthread_start_background(
      &id, nullptr,
      [](void*) -> void* {
        ran = true;
        return nullptr;
      },
      nullptr);
  CHECK(Eventually([] { return ran.load(); }, 20s));
  release = true;
  for (auto& dial : dials) CHECK(dial.get());
}

}  // namespace
}  // namespace podreg::test

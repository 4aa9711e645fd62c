// ./dev demo: two rollouts judge themselves by a stock gRPC client's calls.
#include <iostream>

#include "absl/strings/str_join.h"
#include "podreg/grpc/xds_server.h"
#include "test/support/greeters.h"
#include "test/support/replica.h"

namespace podreg::test {
namespace {

using internal::Cat;

class Demo {
 public:
  void Play() {
    Say("Two servers of version 1 announce themselves, and a stock gRPC client calls them.");
    const Lines replies{greeters_.Start("greeter-1a", "1"), greeters_.Start("greeter-1b", "1")};
    Await("podregd", [&] { return Fetch({.url = url_ + "/readyz"}).code == 200; });
    client_.emplace(Argv{BuiltProgram("greeter_client"), "xds:///greeter", "--own-bootstrap"},
                    ProcessOptions{.env = {{"GRPC_XDS_BOOTSTRAP_CONFIG", XdsBootstrap(xds_)}}});
    for (const std::string& reply : replies) {
      client_->AwaitOutput(reply + "\n");
      std::cout << "client: " << reply << "\n" << std::flush;
    }
    RollOutBadVersion();
    RollOutGoodVersion();
  }

  static void Say(const std::string& text) { std::cout << "\n== " << text << "\n" << std::flush; }

 private:
  void RollOutBadVersion() {
    Say("Version 2 is Running and Ready, but fails 48% of its calls. Its pod comes in a moment.");
    Process rollout = Start({"rollout", "greeter", "2"});
    rollout.AwaitOutput("has no live node");
    Process top(Command({"top", "greeter", "--window", "4s"}));
    bad_.finds_nothing = .48;
    space_.AddPod("greeter-2a",
                  Declaring("greeter", "127.0.0.1",
                            Cat(R"({"name":"greeter","version":"2","nodes":[{"address":")",
                                bad_.address, "\"}]}")));
    Follow(rollout, 1);
    if (!Contains(rollout.out(), "5%  failed"))
      throw std::runtime_error("it was not stopped at 5%");
    Say("Meanwhile, in another terminal:");
    std::cout << "$ podreg top greeter --window 4s\n";
    Follow(top, 0);
  }

  void RollOutGoodVersion() {
    const size_t first = client_->lines().size();
    Say("Version 3 has the fix. Each step is held for 3 s here, and by default for a minute.");
    Process rollout = Start({"rollout", "greeter", "3", "--hold", "3s", "--min-calls", "50"});
    rollout.AwaitOutput("has no live node");
    for (const char* pod : {"greeter-3a", "greeter-3b"}) greeters_.Start(pod, "3");
    Follow(rollout, 0);
    Process top = Start({"top", "greeter", "--window", "3s"});
    Follow(top, 0);
    const long failed = FailedCalls(*client_, first);
    Say(Cat("Version 2 failed ", bad_.failed.load(), " calls. Since its abort: ",
            client_->lines().size() - first, " calls, ", failed, " failed."));
    if (failed > 0) throw std::runtime_error("a call failed");
  }

  Argv Command(const Argv& arguments) const {
    Argv argv{BuiltProgram("podreg"),
              "--kubeconfig",
              cluster_.admin_kubeconfig(),
              "-n",
              space_.name(),
              "--daemon",
              url_};
    argv.insert(argv.end(), arguments.begin(), arguments.end());
    return argv;
  }

  Process Start(const Argv& arguments) const {
    std::cout << "\n$ podreg " << absl::StrJoin(arguments, " ") << "\n" << std::flush;
    return Process(Command(arguments));
  }

  // Shows its output as it comes, until it exits with `code`.
  static void Follow(Process& command, int code) {
    size_t shown = 0;
    Await("a command's end", [&] {
      const bool runs = command.Running();
      const std::string out = command.out();
      std::cout << out.substr(std::exchange(shown, out.size())) << std::flush;
      return !runs;
    });
    if (command.Wait() != code) throw std::runtime_error(command.err());
  }

  ControlPlane cluster_;
  Space space_{cluster_, "shop"};
  const std::string xds_ = Cat("127.0.0.1:", FreePort());
  const std::string http_ = Cat("127.0.0.1:", FreePort());
  const std::string url_ = "http://" + http_;
  const Process daemon_{{BuiltProgram("podregd"), "--kubeconfig", space_.kubeconfig(), "--xds",
                         xds_, "--http", http_}};
  Greeters greeters_{space_};
  Replica bad_;
  std::optional<Process> client_;
};

}  // namespace
}  // namespace podreg::test

int main() {
  return podreg::test::RunTool([] {
    podreg::test::Demo::Say(
        "Starting etcd, kube-apiserver and podregd on loopback. The demo plays the kubelet.");
    podreg::test::Demo().Play();
    return 0;
  });
}

// ./dev demo: a stock gRPC client keeps calling while its servers are replaced under it.
#include <iostream>

#include "test/support/greeters.h"

namespace podreg::test {
namespace {

class Demo {
 public:
  void Play() {
    watch_.AwaitOutput("watching");
    Say("Two servers of version 1 register on two pods. `podreg watch greeter` prints:");
    const std::string first = Start("greeter-1a", "1");
    const std::string second = Start("greeter-1b", "1");
    Say("A stock gRPC client dials xds:///greeter, and calls without pause.");
    Process client({BuiltProgram("greeter_client"), "xds:///greeter"},
                   {.env = {{"KUBECONFIG", space_.kubeconfig()}}});
    for (const std::string& reply : {first, second}) ShowReply(client, reply);

    Say("One pod turns unready, and is then replaced by version 2.");
    space_.SetReady("greeter-1a", false);
    ShowResult();
    ShowReply(client, Start("greeter-2a", "2"));
    greeters_.Terminate({"greeter-1a"});
    Say("The rolling update reaches the other pod, which drains before it stops.");
    ShowReply(client, Start("greeter-2b", "2"));
    greeters_.Terminate({"greeter-1b"});
    ShowResult();
    Say("`podreg get greeter` now prints:");
    std::cout << MustRun(Podreg("get"));
    const long failed = FailedCalls(client);
    Say(std::to_string(client.lines().size()) + " calls so far, " + std::to_string(failed) +
        " failed.");
    if (failed > 0) throw std::runtime_error("a call failed during the rolling update");

    Say("The service scales to zero. Calls fail at once as UNAVAILABLE (14), and do not hang.");
    greeters_.Terminate({"greeter-2a", "greeter-2b"});
    ShowResult();
    ShowResult();
    ShowReply(client, "failed with code 14");
    Say("It comes back, and so do the calls.");
    ShowReply(client, Start("greeter-3a", "3"));
    if (Contains(client.out(), "failed with code 4\n"))
      throw std::runtime_error("a call timed out");
    Say("Done.");
  }

  static void Say(const std::string& text) { std::cout << "\n== " << text << "\n" << std::flush; }

 private:
  Argv Podreg(const std::string& command) const {
    return {BuiltProgram("podreg"), "--kubeconfig", space_.kubeconfig(), command, "greeter"};
  }

  std::string Start(const std::string& pod, const std::string& version) {
    std::string reply = greeters_.Start(pod, version);
    ShowResult();
    return reply;
  }

  void ShowResult() {
    // The first result comes with the table's header.
    const size_t wanted = std::max<size_t>(shown_ + 1, 2);
    Await("a result", [&] { return watch_.lines().size() >= wanted; });
    while (shown_ < wanted) std::cout << watch_.lines()[shown_++] << "\n" << std::flush;
  }

  static void ShowReply(Process& client, const std::string& reply) {
    client.AwaitOutput(reply + "\n");
    std::cout << "client: " << reply << "\n" << std::flush;
  }

  ControlPlane cluster_;
  Space space_{cluster_, "shop"};
  Greeters greeters_{space_};
  Process watch_{Podreg("watch")};
  size_t shown_ = 0;
};

}  // namespace
}  // namespace podreg::test

int main() {
  return podreg::test::RunTool([] {
    podreg::test::Demo::Say(
        "Starting etcd and kube-apiserver on loopback. The demo plays the kubelet.");
    podreg::test::Demo().Play();
    return 0;
  });
}

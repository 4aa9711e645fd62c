// ./dev demo: a canary takes over a stock gRPC client's calls, by its annotation alone.
#include <iostream>

#include "absl/strings/str_format.h"
#include "test/support/greeters.h"

namespace podreg::test {
namespace {

class Demo {
 public:
  void Play() {
    Say("Two servers of version 1 announce themselves on two pods.");
    const std::string first = greeters_.Start("greeter-1a", "1");
    const std::string second = greeters_.Start("greeter-1b", "1");
    for (const char* pod : {"greeter-1a", "greeter-1b"}) AwaitListed(pod);
    std::cout << Podreg({"get", "greeter"});
    Say("A stock gRPC client dials xds:///greeter, and calls without pause.");
    client_.emplace(Argv{BuiltProgram("greeter_client"), "xds:///greeter"},
                    ProcessOptions{.env = {{"KUBECONFIG", space_.kubeconfig()}}});
    for (const std::string& reply : {first, second}) ShowReply(reply);

    Say("A canary of version 2 announces podreg.share=5. `podreg route greeter` prints:");
    ShowReply(greeters_.Start("greeter-2a", "2", "5"));
    std::cout << Podreg({"route", "greeter"});
    Measure(2000);
    Say("It looks well, so a pod with podreg.share=50 replaces it.");
    Replace("greeter-2a", "greeter-2b", "50");
    Measure(2000);
    Say("An operator keeps one old pod for debugging: `podreg cordon --pod greeter-1a`.");
    Podreg({"cordon", "--pod", "greeter-1a", "--reason", "debugging"});
    std::cout << Podreg({"route", "greeter"});
    Say("With podreg.share=100, version 2 takes every call, and version 1 can go.");
    Replace("greeter-2b", "greeter-2c", "100");
    Measure(500);
    greeters_.Terminate({"greeter-1a", "greeter-1b", "greeter-2a", "greeter-2b"});

    const long failed = FailedCalls(*client_);
    Say(absl::StrFormat("%d calls, %d failed.", client_->lines().size(), failed));
    if (failed > 0) throw std::runtime_error("a call failed");
  }

  static void Say(const std::string& text) { std::cout << "\n== " << text << "\n" << std::flush; }

 private:
  Argv Command(const Argv& arguments) const {
    Argv argv{BuiltProgram("podreg"), "--kubeconfig", space_.kubeconfig()};
    argv.insert(argv.end(), arguments.begin(), arguments.end());
    return argv;
  }

  std::string Podreg(const Argv& arguments) const { return MustRun(Command(arguments)); }

  void AwaitListed(const std::string& pod) const {
    Await(pod, [&] { return Contains(Run(Command({"get", "greeter"})).out, pod); });
  }

  void ShowReply(const std::string& reply) {
    client_->AwaitOutput(reply + "\n");
    std::cout << "client: " << reply << "\n" << std::flush;
  }

  // The old pod drains meanwhile.
  void Replace(const std::string& old_pod, const std::string& pod, const std::string& share) {
    ShowReply(greeters_.Start(pod, "2", share));
    greeters_.BeginToTerminate(old_pod);
  }

  void Measure(int calls) const {
    const std::string route = Podreg({"route", "greeter", "-o", "json"});
    std::map<std::string, double> planned;
    for (int i = 0; !JsonAt(route, std::to_string(i)).empty(); ++i) {
      planned[JsonAt(route, std::to_string(i) + "/version")] +=
          std::stod(JsonAt(route, std::to_string(i) + "/share"));
    }
    const long before = std::ssize(client_->lines());
    Await("the calls", [&] { return std::ssize(client_->lines()) >= before + calls; });
    const Lines lines = client_->lines();
    for (const auto& [version, share] : planned) {
      const std::string prefix = version + " at ";
      const long got =
          std::count_if(lines.begin() + before, lines.begin() + before + calls,
                        [&](const std::string& line) { return line.starts_with(prefix); });
      std::cout << absl::StrFormat("version %s: planned %5.1f%%, measured %5.1f%% of %d calls\n",
                                   version, 100 * share, 100 * static_cast<double>(got) / calls,
                                   calls)
                << std::flush;
      if (std::abs((static_cast<double>(got) / calls) - share) > .06)
        throw std::runtime_error("the calls do not follow the plan");
    }
  }

  ControlPlane cluster_;
  Space space_{cluster_, "shop"};
  Greeters greeters_{space_};
  std::optional<Process> client_;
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

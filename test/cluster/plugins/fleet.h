// gRPC servers whose metadata a test changes in place, and the stock clients that call them.
#pragma once

#include <list>

#include "podreg/grpc/xds_server.h"
#include "test/cluster/plugins/stacks.h"
#include "test/cluster/programs/daemon/daemon_fixture.h"
#include "test/support/greeters.h"
#include "test/support/replica.h"

namespace podreg::test {

// All of its clients are in zone "a".
struct Fleet : WithDaemon {
  std::map<std::string, Replica> replicas;
  std::list<Process> clients;

  Replica& Add(const std::string& pod, const std::string& version, const Metadata& of_version,
               const Metadata& of_node = {}) {
    Replica& replica = replicas[pod];
    replica.service = {.name = "greeter",
                       .version = version,
                       .metadata = of_version,
                       .nodes = {{.address = replica.address, .metadata = of_node}}};
    space.AddPod(pod);
    replica.announcement = Must(space.Open(pod)->Announce(replica.service));
    return replica;
  }

  // Pod by pod, so for a moment they disagree.
  void SetOnVersion(const std::string& version, const Metadata& metadata) {
    for (auto& [pod, replica] : replicas) {
      if (replica.service.version != version) continue;
      replica.service.metadata = metadata;
      Must(replica.announcement.Update(replica.service));
    }
  }

  std::string Podreg(const Argv& arguments) const {
    Argv argv{BuiltProgram("podreg"), "--kubeconfig", space.kubeconfig()};
    argv.insert(argv.end(), arguments.begin(), arguments.end());
    return MustRun(argv);
  }

  void StartCppClients() {
    clients.emplace_back(Argv{BuiltProgram("greeter_client"), "xds:///greeter", "a"},
                         ProcessOptions{.env = {{"KUBECONFIG", space.kubeconfig()}}});
    LaunchReady();
    clients.emplace_back(Argv{BuiltProgram("greeter_client"), "xds:///greeter", "--own-bootstrap"},
                         ProcessOptions{.env = {{"GRPC_XDS_BOOTSTRAP_CONFIG",
                                                 XdsBootstrap(Cat("127.0.0.1:", xds_port), "a")}}});
  }

  void StartOtherClients() { StartClients(Clients::kOthers); }

  // podregd is started if it has to be, and has all that was added so far.
  std::vector<Stack> StacksOf(Clients which) {
    if (!daemon) LaunchReady();
    return Stacks(which, space, xds_port, http_port);
  }

  void StartClients(Clients which, const Argv& arguments = {"greeter", "steady", "10000"}) {
    for (const Stack& stack : StacksOf(which))
      clients.emplace_back(stack.With(arguments), stack.options);
  }

  // Whether each client comes to make `count` calls in a row, from now on, that are as wanted.
  bool EachMakes(size_t count, const std::function<bool(const Lines&)>& wanted) const {
    std::map<const Process*, size_t> before;
    for (const Process& client : clients) before[&client] = client.lines().size();
    return std::ranges::all_of(clients, [&](const Process& client) {
      Lines lines;
      const bool made = Eventually(
          [&] {
            std::this_thread::sleep_for(100ms);
            lines = client.lines();
            return lines.size() >= before[&client] + count &&
                   wanted({lines.end() - static_cast<long>(count), lines.end()});
          },
          120s);
      if (!made) {
        UNSCOPED_INFO("client " << client.pid() << " made " << lines.size() << " calls, the last: "
                                << (lines.empty() ? "" : lines.back()) << "\n"
                                << client.err().substr(0, 500));
      }
      return made;
    });
  }

  // Whether `podreg route` gives calls to just these pods, and the clients agree within 3 points.
  bool Reaches(const Lines& pods, size_t count) const {
    const std::string route = Podreg({"route", "greeter", "--zone", "a", "-o", "json"});
    std::map<std::string, double> planned;
    Lines planned_pods;
    for (int i = 0; !JsonAt(route, Cat(i)).empty(); ++i) {
      const double share = std::stod(JsonAt(route, Cat(i, "/share")));
      if (share == 0) continue;
      planned[JsonAt(route, Cat(i, "/address"))] = share;
      planned_pods.push_back(JsonAt(route, Cat(i, "/pod")));
    }
    std::ranges::sort(planned_pods);
    CHECK(planned_pods == pods);
    return EachMakes(count, [&](const Lines& replies) {
      return std::ranges::all_of(replies, [&](const auto& one) { return planned.contains(one); }) &&
             std::ranges::all_of(planned, [&](const auto& node) {
               const auto got = static_cast<double>(std::ranges::count(replies, node.first));
               return got > 0 && std::abs((got / static_cast<double>(count)) - node.second) <= .03;
             });
    });
  }

  // What each client that has failed a call says of it.
  Lines Failures() const {
    Lines failures;
    for (const Process& client : clients) {
      if (FailedCalls(client) > 0) failures.push_back(client.err().substr(0, 500));
    }
    return failures;
  }
};

}  // namespace podreg::test

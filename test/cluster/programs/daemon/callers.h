// Two teams, a podregd for every namespace, and pods that call it from addresses of their own.
#pragma once

#include "test/cluster/plugins/fleet.h"
#include "test/cluster/policies.h"

namespace podreg::test {

// An address that no other case has, and the ways to podregd from it.
struct Source {
  explicit Source(const WithDaemon& to)
      : http_port(to.http_port), http(to.http_port), xds(to.xds_port) {
    http.DialFrom(number);
    xds.DialFrom(number);
  }

  std::string url() const { return Cat("http://127.0.0.1:", http.port()); }

  std::string Ask(const std::string& path) const;

  inline static int last_number = 1;
  const int number = ++last_number;
  const std::string ip = Cat("127.0.0.", number);
  const int http_port;
  Relay http;
  Relay xds;
};

// A request that has been sent.
struct Asking {
  Asking(const Source& from, const std::string& path) : socket(Dial(from.http_port, from.number)) {
    SendAll(socket.get(), Cat("GET ", path, " HTTP/1.0\r\nHost: podregd.podreg\r\n\r\n"));
  }

  std::string Until(std::string_view end) const { return ReadUntil(socket.get(), end); }
  // The status code and the body, which for a stream is its replay.
  std::string Answer() const {
    const std::string head = Until("\r\n\r\n");
    return head.substr(head.find(' ') + 1, 4) + Until("event: replayed");
  }

  const internal::Descriptor socket;
};

inline std::string Source::Ask(const std::string& path) const {
  return Asking(*this, path).Answer();
}

struct WithCallers : WithDaemon {
  WithCallers() {
    for (const char* plural : {"pods", "services"})
      space.Grant("", plural, R"(["list","watch"])", "", true);
  }

  // A pod of `where` that has a new address.
  const Source& AddCaller(const Space& where, PodSpec spec = {}) {
    const Source& source = sources.emplace_back(*this);
    spec.ip = source.ip;
    where.AddPod(Cat("caller-", source.number), spec);
    return source;
  }

  // A pod of "greeter" that answers every call with the address that this returns.
  std::string AddServer(const Space& where, const std::string& pod, PodSpec spec = {}) {
    const std::string& address = servers.emplace_back().address;
    const PodSpec declared =
        Declaring("greeter", "127.0.0.1",
                  Cat(R"({"name":"greeter","nodes":[{"address":")", address, "\"}]}"));
    spec.labels.insert(declared.labels.begin(), declared.labels.end());
    spec.annotations = declared.annotations;
    where.AddPod(pod, spec);
    return address;
  }

  // Stock gRPC, whose bootstrap states only what is given.
  Process& OverXds(const Source& from, const std::string& target, const std::string& zone = "",
                   const std::string& own_namespace = "") {
    return clients.emplace_back(
        Argv{BuiltProgram("greeter_client"), "xds:///" + target, "--own-bootstrap"},
        ProcessOptions{
            .env = {{"GRPC_XDS_BOOTSTRAP_CONFIG",
                     XdsBootstrap(Cat("127.0.0.1:", from.xds.port()), zone, own_namespace)}}});
  }
  Process& AsReader(const Source& from, const std::string& target) {
    return clients.emplace_back(
        Argv{BuiltProgram("greeter_client"), "xds:///" + target},
        ProcessOptions{.env = {{"PODREG_DAEMON", from.url()}, {"POD_NAMESPACE", space.name()}}});
  }

  // Whether 60 calls in a row, all made from now on, come to get just these replies.
  static bool ComesToGet(const Process& client, const std::set<std::string>& replies) {
    constexpr long kCalls = 60;
    const size_t before = client.lines().size();
    Lines lines;
    const bool got = Eventually([&] {
      lines = client.lines();
      return lines.size() >= before + kCalls &&
             std::set(lines.end() - kCalls, lines.end()) == replies;
    });
    UNSCOPED_INFO((lines.empty() ? "" : lines.back()) << "\n" << client.err().substr(0, 500));
    return got;
  }

  const Space other{cluster};
  std::list<Source> sources;
  std::list<Replica> servers;
  std::list<Process> clients;
};

inline const std::string kFailed = "failed with code 14";

}  // namespace podreg::test

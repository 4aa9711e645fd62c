// The stock gRPC clients, which all take the arguments of test/tools/caller.cc and are in zone "a".
#pragma once

#include "podreg/grpc/xds_server.h"
#include "test/support/space.h"
#include "test/support/testing.h"

// One case for gRPC C++ under `tag`, and one for the other clients under [interop].
#define PODREG_TEST_EVERY_CLIENT(Fixture, Method, name, tag)              \
  TEST_CASE_METHOD(Fixture, "C++: " name, tag) { Method(Clients::kCpp); } \
  TEST_CASE_METHOD(Fixture, "other clients: " name, "[interop]") { Method(Clients::kOthers); }

namespace podreg::test {

enum class Clients { kCpp, kOthers };

struct Stack {
  std::string name;
  Argv program;
  ProcessOptions options;

  Argv With(const Argv& arguments) const {
    Argv argv = program;
    argv.insert(argv.end(), arguments.begin(), arguments.end());
    return argv;
  }
};

// The ports are podregd's. $PODREG_TEST_CLIENT may name one more program for the other clients.
inline std::vector<Stack> Stacks(Clients which, const Space& space, int xds_port, int http_port) {
  const ProcessOptions over_xds{
      .env = {{"GRPC_XDS_BOOTSTRAP_CONFIG", XdsBootstrap(Cat("127.0.0.1:", xds_port), "a")}}};
  if (which == Clients::kCpp) {
    const Argv caller{BuiltProgram("caller")};
    return {{"C++ in process", caller, {.env = {{"KUBECONFIG", space.kubeconfig()}}}},
            {"C++ as a reader",
             caller,
             {.env = {{"PODREG_DAEMON", Cat("http://127.0.0.1:", http_port)}}}},
            {"C++ over xDS", caller, over_xds}};
  }
  std::vector<Stack> stacks{
      {"JavaScript", {"node", SourcePath("test/interop/client.js")}, over_xds},
      {"Python",
       {internal::Env("PODREG_TEST_PYTHON"), SourcePath("test/interop/client.py")},
       over_xds}};
  const std::string further = internal::Env("PODREG_TEST_CLIENT");
  if (!further.empty()) stacks.push_back({further, {further}, over_xds});
  return stacks;
}

}  // namespace podreg::test

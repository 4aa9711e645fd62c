// An srpc client that finds its servers through the registry, and prints one greeting.
#include <podreg/workflow/policy.h>

#include <iostream>

#include "greeter.srpc.h"

int main() {
  auto registry = podreg::OpenRegistry("kubernetes");
  if (!registry.ok()) return 1;
  auto policy = podreg::WorkflowPolicy::Add(
      *registry, "greeter(version=2)",
      {.host = "greeter", .selector = {.strategy = podreg::Strategy::kLeastInFlight}});
  if (!policy.ok()) return 1;
  srpc::RPCClientParams params = srpc::RPC_CLIENT_PARAMS_DEFAULT;
  params.url = "srpc://greeter";
  params.task_params.retry_max = 2;
  example::Greeter::SRPCClient client(&params);

  const example::GreetRequest request;
  example::GreetReply reply;
  srpc::RPCSyncContext call;
  client.Greet(&request, &reply, &call);
  std::cout << (call.success ? reply.text() : call.errmsg) << "\n";
  return call.success ? 0 : 1;
}

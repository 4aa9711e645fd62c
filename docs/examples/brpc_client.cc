// A brpc channel that finds its servers through the registry. It asks one for its version page.
#include <brpc/channel.h>
#include <podreg/brpc/naming_service.h>

#include <iostream>

int main() {
  auto registry = podreg::OpenRegistry("kubernetes");
  if (!registry.ok() || !podreg::EnableBrpcNaming(*registry).ok()) return 1;
  brpc::ChannelOptions options;
  options.protocol = "http";
  options.timeout_ms = 10000;
  brpc::Channel channel;
  if (channel.Init("podreg://greeter", "wrr", &options) != 0) return 1;

  brpc::Controller call;
  call.http_request().uri() = "/version";
  channel.CallMethod(nullptr, &call, nullptr, nullptr, nullptr);
  std::cout << (call.Failed() ? call.ErrorText() : call.response_attachment().to_string()) << "\n";
  return call.Failed() ? 1 : 0;
}

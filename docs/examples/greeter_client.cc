// A stock gRPC client that calls until it is stopped, and prints each outcome.
// Usage: greeter_client xds:///greeter [ZONE | --own-bootstrap]
#include <grpcpp/grpcpp.h>
#include <podreg/grpc/grpc.h>

#include <iostream>
#include <thread>

#include "greeter.grpc.pb.h"

int main(int argc, char** argv) {
  const std::string target = argc > 1 ? argv[1] : "xds:///greeter";
  const std::string zone = argc > 2 ? argv[2] : "";
  // With a bootstrap of its own, such as one for podregd, it needs nothing of podreg.
  if (zone != "--own-bootstrap") {
    auto registry = podreg::OpenRegistry("kubernetes");
    const absl::Status enabled =
        registry.ok() ? podreg::EnableGrpcResolver(*registry, {.zone = zone}) : registry.status();
    if (!enabled.ok()) {
      std::cerr << enabled << "\n";
      return 1;
    }
  }
  // Otherwise gRPC hands the target to https_proxy, if that is set, instead of resolving it.
  grpc::ChannelArguments arguments;
  arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
  auto stub = example::Greeter::NewStub(
      grpc::CreateCustomChannel(target, grpc::InsecureChannelCredentials(), arguments));

  while (true) {
    grpc::ClientContext context;
    context.set_deadline(std::chrono::system_clock::now() + std::chrono::seconds(10));
    example::GreetReply reply;
    const grpc::Status status = stub->Greet(&context, {}, &reply);
    if (status.ok()) {
      std::cout << reply.text() << "\n" << std::flush;
    } else {
      std::cerr << status.error_message() << "\n";
      std::cout << "failed with code " << status.error_code() << "\n" << std::flush;
    }
    std::this_thread::sleep_for(std::chrono::milliseconds(2));
  }
}

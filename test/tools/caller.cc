// A stock gRPC client for tests. It prints each call's reply, or "failed with code N".
// Usage: caller TARGET MODE NUMBER. With no xDS bootstrap it uses the in-process resolver.
//
//   steady    calls until it is stopped, with a deadline of NUMBER ms
//   slow      the same, but only 20 times a second
//   at-once   makes NUMBER calls at once
//   patient   the same, but they wait until the channel is ready
//   churn     keeps one channel to "kept", and makes one call on each of NUMBER channels
//   idle      makes one blocking call, and another at each SIGUSR1
//
// The clients in test/interop have the first four modes.
#include <grpcpp/generic/generic_stub.h>
#include <grpcpp/grpcpp.h>
#include <grpcpp/impl/codegen/client_unary_call.h>

#include <csignal>
#include <iostream>
#include <latch>
#include <list>
#include <syncstream>
#include <thread>

#include "podreg/grpc/grpc.h"

namespace {

constexpr const char* kMethod = "/example.Greeter/Greet";

struct Call {
  explicit Call(int deadline_ms) {
    context.set_deadline(std::chrono::system_clock::now() + std::chrono::milliseconds(deadline_ms));
  }

  // The reply is one short string after its tag and length.
  void Print(const grpc::Status& status) const {
    grpc::Slice bytes;
    if (status.ok() && reply.DumpToSingleSlice(&bytes).ok()) {
      std::osyncstream(std::cout) << std::string(bytes.begin() + 2, bytes.end()) << '\n'
                                  << std::flush;
      return;
    }
    std::osyncstream(std::cerr) << status.error_message() << '\n';
    std::osyncstream(std::cout) << "failed with code " << status.error_code() << '\n' << std::flush;
  }

  grpc::ClientContext context;
  const grpc::Slice nothing;
  const grpc::ByteBuffer request{&nothing, 1};
  grpc::ByteBuffer reply;
};

std::shared_ptr<grpc::Channel> Dial(const std::string& target) {
  return grpc::CreateChannel("xds:///" + target, grpc::InsecureChannelCredentials());
}

// As a generated stub does it.
void CallAndBlock(grpc::Channel& channel, int deadline_ms = 10'000) {
  Call call(deadline_ms);
  const grpc::internal::RpcMethod method(kMethod, grpc::internal::RpcMethod::NORMAL_RPC);
  call.Print(grpc::internal::BlockingUnaryCall(&channel, method, &call.context, call.request,
                                               &call.reply));
}

void CallAtOnce(const std::string& target, int count, bool patient) {
  grpc::GenericStub stub(Dial(target));
  std::list<Call> calls;
  std::latch done(count);
  for (int i = 0; i < count; ++i) {
    Call& call = calls.emplace_back(60'000);
    call.context.set_wait_for_ready(patient);
    stub.UnaryCall(&call.context, kMethod, {}, &call.request, &call.reply,
                   [&](const grpc::Status& status) {
                     call.Print(status);
                     done.count_down();
                   });
  }
  done.wait();
  // gRPC's own threads may still be in the last callback.
  std::_Exit(0);
}

}  // namespace

int main(int argc, char** argv) {  // NOLINT(bugprone-exception-escape): it ends a test
  if (argc != 4) return 2;
  const std::string target = argv[1];
  const std::string mode = argv[2];
  const int number = std::stoi(argv[3]);
  sigset_t prompts;
  sigemptyset(&prompts);
  sigaddset(&prompts, SIGUSR1);
  pthread_sigmask(SIG_BLOCK, &prompts, nullptr);
  if (std::getenv("GRPC_XDS_BOOTSTRAP_CONFIG") == nullptr &&  // NOLINT(concurrency-mt-unsafe)
      !podreg::EnableGrpcResolver(podreg::OpenRegistry("kubernetes").value(), {.zone = "a"}).ok()) {
    return 1;
  }
  if (mode == "at-once" || mode == "patient") CallAtOnce(target, number, mode == "patient");
  const auto channel = Dial(mode == "churn" ? "kept" : target);
  if (mode == "churn") {
    CallAndBlock(*channel);
    for (int i = 0; i < number; ++i) CallAndBlock(*Dial(target));
    std::_Exit(0);
  }
  for (int prompt = 0;;) {
    CallAndBlock(*channel, number);
    if (mode == "idle") sigwait(&prompts, &prompt);
    std::this_thread::sleep_for(std::chrono::milliseconds(mode == "slow" ? 50 : 2));
  }
}

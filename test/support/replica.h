// A gRPC server in this process, which can be made to fail, hang or die.
#pragma once

#include <grpcpp/generic/async_generic_service.h>
#include <grpcpp/grpcpp.h>

#include <random>

#include "client/base/strings.h"
#include "podreg/registry/registry.h"
#include "test/support/sandbox.h"

namespace podreg::test {

// Answers every call with its own address, as a greeter's reply.
class Replica final : public grpc::CallbackGenericService {
 public:
  Replica() {
    grpc::ServerBuilder builder;
    builder.AddListeningPort(address, grpc::InsecureServerCredentials());
    builder.RegisterCallbackGenericService(this);
    server_ = builder.BuildAndStart();
  }
  ~Replica() override { Die(); }

  // It refuses connections from now on, and stays listed.
  void Die() {
    AnswerHeld();
    server_->Shutdown(std::chrono::system_clock::now());
  }

  // Answers the calls that it holds, and holds no more.
  void AnswerHeld() {
    const std::lock_guard lock(mutex_);
    holds = false;
    for (Call* call : std::exchange(held_, {})) Answer(*call);
  }

  grpc::ServerGenericBidiReactor* CreateReactor(grpc::GenericCallbackServerContext*) override {
    auto* call = new Call;
    const grpc::Slice bytes("\n" + std::string(1, static_cast<char>(address.size())) + address);
    call->reply = grpc::ByteBuffer(&bytes, 1);
    const std::lock_guard lock(mutex_);
    ++calls;
    if (holds) {
      held_.push_back(call);
    } else if (fails) {
      ++failed;
      call->Finish({grpc::StatusCode::UNAVAILABLE, "sick"});
    } else if (std::bernoulli_distribution(finds_nothing)(random_)) {
      ++failed;
      call->Finish({grpc::StatusCode::NOT_FOUND, "no such order"});
    } else {
      Answer(*call);
    }
    return call;
  }

  const std::string address = internal::Cat("127.0.0.1:", FreePort());
  std::atomic<bool> fails = false;
  std::atomic<bool> holds = false;
  // The part of its calls that get NOT_FOUND.
  std::atomic<double> finds_nothing = 0;
  std::atomic<long> calls = 0;
  // Of those.
  std::atomic<long> answered = 0;
  std::atomic<long> failed = 0;
  Service service;
  Announcement announcement;

 private:
  struct Call final : grpc::ServerGenericBidiReactor {
    void OnDone() override { delete this; }
    grpc::ByteBuffer reply;
  };

  void Answer(Call& call) {
    ++answered;
    call.StartWriteAndFinish(&call.reply, {}, grpc::Status::OK);
  }

  std::mutex mutex_;
  std::vector<Call*> held_;
  std::mt19937 random_{std::random_device()()};
  std::unique_ptr<grpc::Server> server_;
};

}  // namespace podreg::test

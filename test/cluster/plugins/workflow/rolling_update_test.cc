#include "test/cluster/plugins/workflow/workflow_fixture.h"

namespace podreg::test {
namespace {

struct UnderLoad : WithWorkflow {
  // Replaces three pods, one at a time, while four threads call. Returns all their answers. A pod
  // that `crashes` stops before anyone is told; any other serves until its calls have ceased.
  Answers RollingUpdate(bool crashes, const std::function<std::string()>& call) {
    for (const char* pod : {"old-0", "old-1", "old-2"}) Serve(pod);
    const WorkflowPolicy policy = Add("greeter");
    struct Caller {
      Answers answers;
      std::atomic<int> calls = 0;
      std::jthread thread;
    };
    std::array<Caller, 4> callers;
    for (Caller& caller : callers) {
      caller.thread = std::jthread([&](const std::stop_token& stop) {
        for (; !stop.stop_requested(); ++caller.calls) ++caller.answers[call()];
      });
    }
    const auto let_each_call = [&] {
      for (const Caller& caller : callers) {
        const int enough = caller.calls + 50;
        Await("more calls", [&] { return caller.calls >= enough; });
      }
    };
    for (int i = 0; i < 3; ++i) {
      const Replica& fresh = Serve(Cat("new-", i), "2");
      Await("a call to the new pod", [&] { return fresh.calls > 0; });
      Replica& old = replicas.at(Cat("old-", i));
      if (crashes) old.Stop();
      let_each_call();
      space.DeletePod(Cat("old-", i), /*gracefully=*/true);
      Await("the old pod's last call", [&] {
        const int before = old.calls;
        let_each_call();
        return old.calls == before;
      });
      old.Stop();
    }
    let_each_call();
    Answers all;
    for (Caller& caller : callers) {
      caller.thread = {};
      for (const auto& [answer, count] : caller.answers) all[answer] += count;
    }
    return all;
  }

  void CheckOnlyPodsAnswered(Answers answers) const {
    int total = 0;
    for (const auto& [answer, count] : answers) total += count;
    INFO(total << " calls");
    for (const auto& [pod, replica] : replicas) CHECK(answers.erase(pod) == 1);
    CHECK(answers == Answers{});
  }
};

TEST_CASE_METHOD(UnderLoad, "a rolling update fails no HTTP task, with one retry if pods crash") {
  const bool crashes = GENERATE(false, true);
  CheckOnlyPodsAnswered(
      RollingUpdate(crashes, [&] { return Get("http://greeter/", crashes ? 1 : 0); }));
}

#ifdef PODREG_TEST_SRPC
TEST_CASE_METHOD(UnderLoad, "a rolling update fails no srpc call, with one retry if pods crash") {
  const bool crashes = GENERATE(false, true);
  with_srpc = true;
  srpc::RPCClientParams params = srpc::RPC_CLIENT_PARAMS_DEFAULT;
  params.url = "srpc://greeter";
  params.task_params.retry_max = crashes ? 1 : 0;
  example::Greeter::SRPCClient client(&params);
  CheckOnlyPodsAnswered(RollingUpdate(crashes, [&] {
    const example::GreetRequest request;
    example::GreetReply reply;
    srpc::RPCSyncContext call;
    client.Greet(&request, &reply, &call);
    return call.success ? reply.text() : call.errmsg;
  }));
  CHECK(RunExample("workflow_srpc_client").starts_with("new-"));
}
#endif

}  // namespace
}  // namespace podreg::test

// Workflow's runtime, servers that announce themselves, and tasks that call them.
#pragma once

#include <arpa/inet.h>
#include <workflow/HttpUtil.h>
#include <workflow/WFDnsClient.h>
#include <workflow/WFDnsServer.h>
#include <workflow/WFHttpServer.h>
#include <workflow/WFTaskError.h>

#include <future>

#include "podreg/workflow/policy.h"
#include "test/cluster/fixture.h"
#include "test/support/sockets.h"
#ifdef PODREG_TEST_SRPC
#include "greeter.srpc.h"
#endif

namespace podreg::test {

using Answers = std::map<std::string, int>;
using Answer = std::future<std::string>;

// Workflow has one handler thread, so that nothing would run if that waited. It asks only this DNS
// server, which knows one name.
class WorkflowRuntime {
 public:
  WorkflowRuntime() {
    const int port = FreePort();
    WFGlobalSettings settings = GLOBAL_SETTINGS_DEFAULT;
    settings.handler_threads = 1;
    settings.resolv_conf_path = "/dev/null";
    settings.hosts_path = nullptr;
    WORKFLOW_library_init(&settings);
    REQUIRE(dns_.start("127.0.0.1", static_cast<uint16_t>(port)) == 0);
    // Not through a resolv.conf: where Workflow rejects its lines, it turns to a public server.
    WFGlobal::get_dns_client()->deinit();
    REQUIRE(WFGlobal::get_dns_client()->init(Cat("dns://127.0.0.1:", port)) == 0);
  }
  ~WorkflowRuntime() { dns_.stop(); }

 private:
  static void Look(WFDnsTask* task) {
    const in_addr loopback{htonl(INADDR_LOOPBACK)};
    if (task->get_req()->get_question_name() != "node.test") {
      task->get_resp()->set_rcode(DNS_RCODE_NAME_ERROR);
    } else if (task->get_req()->get_question_type() == DNS_TYPE_A) {
      task->get_resp()->add_a_record(DNS_ANSWER_SECTION, "node.test", DNS_CLASS_IN, 60, &loopback);
    }
  }

  WFDnsServer dns_{Look};
};

// A server that answers with its name. "/held" does so after Release, "/moved" redirects to "/",
// and "/error" gives 500.
class Replica {
 public:
  Replica(std::string name, const char* ip, bool with_srpc) : name_(std::move(name)) {
    server_ = &http_;
#ifdef PODREG_TEST_SRPC
    rpc_.add_service(&greeter_);
    if (with_srpc) server_ = &rpc_;
#endif
    REQUIRE((server_ != &http_) == with_srpc);
    const int family = Contains(ip, ":") ? AF_INET6 : AF_INET;
    REQUIRE(server_->start(family, ip, static_cast<uint16_t>(port)) == 0);
  }
  ~Replica() { Stop(); }

  void Release() const { WFTaskFactory::signal_by_name(name_, nullptr); }
  void Stop() {
    Release();
    if (server_ != nullptr) std::exchange(server_, nullptr)->stop();
  }

  const int port = FreePort();
  std::atomic<int> calls = 0;
  Announcement announcement;

 private:
  // Each letter is a redirect: 'r' is relative, and 'a' absolute. After them it adds the Host.
  static void AnswerWithHost(const protocol::HttpRequest& request, std::string_view redirects,
                             protocol::HttpResponse& reply) {
    std::string host;
    protocol::HttpHeaderCursor(&request).find("Host", host);
    if (redirects.empty()) {
      reply.append_output_body(" as " + host);
      return;
    }
    reply.set_status_code("302");
    reply.add_header_pair(
        "Location", Cat(redirects[0] == 'a' ? "http://" + host : "", "/host", redirects.substr(1)));
  }

  void Reply(WFHttpTask* task) {
    const std::string_view path = task->get_req()->get_request_uri();
    protocol::HttpResponse& reply = *task->get_resp();
    reply.append_output_body(name_);
    if (path == "/error") reply.set_status_code("500");
    if (path == "/moved") {
      reply.set_status_code("302");
      reply.add_header_pair("Location", "/");
    }
    if (path.starts_with("/host")) AnswerWithHost(*task->get_req(), path.substr(5), reply);
    if (path == "/held") {
      series_of(task)->push_back(
          WFTaskFactory::create_conditional(name_, WFTaskFactory::create_empty_task()));
    }
    ++calls;
  }

  const std::string name_;
  WFHttpServer http_{[this](WFHttpTask* task) { Reply(task); }};
#ifdef PODREG_TEST_SRPC
  struct Greeter : example::Greeter::Service {
    explicit Greeter(Replica& owner) : replica(owner) {}
    void Greet(example::GreetRequest*, example::GreetReply* reply, srpc::RPCContext*) override {
      reply->set_text(replica.name_);
      ++replica.calls;
    }
    Replica& replica;
  } greeter_{*this};
  srpc::SRPCServer rpc_;
#endif
  WFServerBase* server_;
};

// The page, or what went wrong.
inline Answer Start(const std::string& url, int retries = 0) {
  const auto answer = std::make_shared<std::promise<std::string>>();
  Answer future = answer->get_future();
  WFTaskFactory::create_http_task(url, 4, retries, [answer](WFHttpTask* task) {
    if (task->get_state() == WFT_STATE_SUCCESS) {
      answer->set_value(protocol::HttpUtil::decode_chunked_body(task->get_resp()));
    } else if (task->get_state() == WFT_STATE_DNS_ERROR) {
      answer->set_value("unknown host");
    } else {
      answer->set_value(task->get_error() == WFT_ERR_UPSTREAM_UNAVAILABLE ? "no node" : "failed");
    }
  })->start();
  return future;
}

inline std::string Get(const std::string& url, int retries = 0) {
  return Start(url, retries).get();
}

inline Answers GetMany(int count, const std::string& url, int retries = 0) {
  Answers answers;
  for (int i = 0; i < count; ++i) ++answers[Get(url, retries)];
  return answers;
}

struct WithWorkflow : InCluster {
  WithWorkflow() { static const WorkflowRuntime runtime; }

  Replica& Serve(const std::string& pod, const std::string& version = "1",
                 const std::string& host = "127.0.0.1") {
    const char* ip = host == "[::1]" ? "::1" : "127.0.0.1";
    Replica& replica = replicas.try_emplace(pod, pod, ip, with_srpc).first->second;
    space.AddPod(pod, {.node = "node"});
    replica.announcement = Must(space.Open(pod)->Announce(
        {.name = "greeter", .version = version, .nodes = {{pod, Cat(host, ":", replica.port)}}}));
    return replica;
  }

  // Its first sync has no time limit that a test could reach, and its ejections never end.
  WorkflowPolicy Add(const std::string& target, WorkflowPolicyOptions options = {}) const {
    options.sync_timeout = 10min;
    options.selector.clock = std::make_shared<ManualClock>();
    return Must(WorkflowPolicy::Add(registry ? registry : space.Open(), target, options));
  }

  void OpenThrough(const std::string& server) {
    RegistryOptions options = space.Options();
    options.connection.server = server;
    registry = Must(OpenRegistry("kubernetes", options));
  }

  std::string RunExample(const std::string& name) const {
    return MustRun({BuiltProgram(name)}, {.env = {{"KUBECONFIG", space.kubeconfig()}}});
  }

  bool with_srpc = false;
  std::map<std::string, Replica> replicas;
  std::shared_ptr<Registry> registry;
};

}  // namespace podreg::test

// A Workflow task that finds its server through the registry, and prints that server's page.
#include <podreg/workflow/policy.h>
#include <workflow/HttpUtil.h>
#include <workflow/WFFacilities.h>
#include <workflow/WFGlobal.h>
#include <workflow/WFTaskFactory.h>

#include <iostream>

int main() {
  auto registry = podreg::OpenRegistry("kubernetes");
  if (!registry.ok()) return 1;
  auto policy = podreg::WorkflowPolicy::Add(*registry, "greeter");
  if (!policy.ok()) return 1;

  WFFacilities::WaitGroup done(1);
  bool answered = false;
  const auto on_reply = [&](WFHttpTask* task) {
    answered = task->get_state() == WFT_STATE_SUCCESS;
    std::cout << (answered ? protocol::HttpUtil::decode_chunked_body(task->get_resp())
                           : WFGlobal::get_error_string(task->get_state(), task->get_error()))
              << "\n";
    done.done();
  };
  WFTaskFactory::create_http_task("http://greeter/", /*redirect_max=*/0, /*retry_max=*/2, on_reply)
      ->start();
  done.wait();
  return answered ? 0 : 1;
}

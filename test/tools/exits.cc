// A program that ends in an awkward way. Usage: exits global|connecting|fork
#include <podreg/registry/follow.h>
#include <podreg/watcher/deployments.h>
#include <podreg/watcher/informer.h>
#include <podreg/watcher/notifier.h>
#include <sys/wait.h>
#include <unistd.h>

#include <iostream>
#include <thread>

namespace {

// Constructed before the library is first used, so destroyed after what that registers for exit.
std::shared_ptr<podreg::Registry> global_registry;
podreg::Announcement global_announcement;

const podreg::Service kService{.name = "s", .version = "1", .nodes = {{.address = ":8080"}}};

int Fork(const std::shared_ptr<podreg::Client>& client,
         const std::shared_ptr<podreg::Registry>& registry) {
  const auto ignore = [](const auto&) {};
  const podreg::Announcement announcement = registry->Announce(kService).value();
  const podreg::Watcher watcher = registry->Watch({.replay = true}).value();
  const podreg::Subscription subscription = registry->Subscribe({}, ignore).value();
  const podreg::Subscription following = podreg::Follow(registry, "s", ignore).value();
  const auto deployments =
      podreg::DeploymentCache::Open(client, {.relist_period = std::chrono::hours(1)}).value();
  const podreg::Notifier notifier =
      podreg::Notifier::Start([&](const auto& trigger) {
        return podreg::Inform(client, {.resource = podreg::Resource::Pods()}, {.on_add = trigger});
      }).value();
  for (int i = 0; i < 20; ++i) {
    const pid_t child = fork();
    if (child == 0) return 0;
    if (int status = 1; waitpid(child, &status, 0) != child || status != 0) return 1;
  }
  podreg::Service updated = kService;
  updated.metadata["after"] = "fork";
  if (!announcement.Update(updated).ok()) return 2;
  std::cout << watcher.Next().value().action << " " << watcher.Next().value().action << "\n";
  return registry->Stats().errors == 0 ? 0 : 3;
}

}  // namespace

int main(int argc, char** argv) {  // NOLINT(bugprone-exception-escape): the test sees it end
  const std::string way = argc > 1 ? argv[1] : "";
  const auto client = podreg::Connect().value();
  const auto registry = podreg::OpenRegistry("kubernetes", {.client = client}).value();
  if (way == "fork") return Fork(client, registry);
  if (way == "global") {
    global_registry = registry;
    global_announcement = registry->Announce(kService).value();
    return registry->ListServices().ok() ? 0 : 1;
  }
  for (const char* name : {"a", "b", "c"})
    registry->WaitForSync(name, {.deadline = {}}).IgnoreError();
  std::this_thread::sleep_for(std::chrono::microseconds(getpid() % 50 * 200));
  std::exit(0);  // NOLINT(concurrency-mt-unsafe): that is the point
}

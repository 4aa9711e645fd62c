// The four watchers, each on the namespace of the current context. It expects a Deployment "web"
// with a ready replica, and a Service "web".
#include <podreg/watcher/deployments.h>
#include <podreg/watcher/events.h>
#include <podreg/watcher/informer.h>
#include <podreg/watcher/notifier.h>
#include <podreg/watcher/services.h>

#include <iostream>

namespace {

using Client = std::shared_ptr<podreg::Client>;

absl::Status ShowConfigMaps(const Client& client) {
  auto subscription = podreg::Inform(
      client,
      {.resource = podreg::Resource::ConfigMaps(),
       .representation = podreg::Representation::kWhole},
      {.on_add = [](const podreg::ObjectPtr& object) { std::cout << object->json() << "\n"; }});
  return subscription.ok() ? subscription->WaitForSync() : subscription.status();
}

absl::Status CountConfigMaps(const Client& client) {
  auto informer =
      podreg::SharedInformer::Open(client, {.resource = podreg::Resource::ConfigMaps()});
  if (!informer.ok()) return informer.status();
  auto subscription =
      informer->Subscribe({.on_add = [cache = *informer](const podreg::ObjectPtr& added) {
        const bool configured = cache.Get(added->namespace_name(), "settings").ok();
        std::cout << added->name() << " is one of " << cache.List()->size()
                  << (configured ? ", with settings\n" : "\n");
      }});
  return subscription.ok() ? subscription->WaitForSync() : subscription.status();
}

absl::Status WaitForWeb(const Client& client) {
  auto cache = podreg::DeploymentCache::Open(client);
  if (!cache.ok()) return cache.status();
  absl::Status ready = cache->WaitForReady("web", 1, podreg::After(std::chrono::minutes(1)));
  std::cout << cache->ToJson() << "\n";
  return ready;
}

absl::Status ReloadOnce(const Client& client) {
  auto notifier = podreg::Notifier::Start(
      [&](const auto& trigger) { return podreg::WatchEndpoints(client, "", "web", trigger); });
  if (!notifier.ok()) return notifier.status();
  while (notifier->Next().ok()) {
    std::cout << "reloading\n";
    notifier->Kill();  // a real program would go on
  }
  return notifier->Wait();
}

absl::Status ShowEvents(const Client& client) {
  auto listener = podreg::ListenToEvents(
      client,
      {.kinds = {"Deployment", "widgets.example.com"},
       .on_unknown_kind = [](const auto& kind,
                             const auto&) { std::cout << "no " << kind << "\n"; }},
      [](const podreg::ResourceEvent& event) {
        std::cout << event.kind << " " << event.key() << "\n";
      });
  return listener.ok() ? listener->WaitForSync() : listener.status();
}

}  // namespace

int main() {
  auto client = podreg::Connect();
  absl::Status status = client.status();
  for (const auto example : {ShowConfigMaps, CountConfigMaps, WaitForWeb, ReloadOnce, ShowEvents}) {
    if (status.ok()) status = example(*client);
  }
  if (!status.ok()) std::cerr << status << "\n";
  return status.ok() ? 0 : 1;
}

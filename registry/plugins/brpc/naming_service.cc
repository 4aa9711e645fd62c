#include "podreg/brpc/naming_service.h"

#include <brpc/naming_service.h>
#include <bthread/bthread.h>
#include <bthread/condition_variable.h>

#include <optional>
#include <thread>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "podreg/registry/follow.h"
#include "registry/balance/target.h"

namespace podreg {
namespace {

using Servers = std::vector<brpc::ServerNode>;

// From the follower's thread to the naming bthread. Waiting here frees the bthread's worker.
class Mailbox {
 public:
  void Put(Servers servers) {
    const std::lock_guard lock(mutex_);
    latest_ = std::move(servers);
    filled_.notify_one();
  }

  // bthread_stop also ends the wait. The timeout covers a stop that comes just before it.
  std::optional<Servers> Take() {
    constexpr long kMicroseconds = 50'000;
    std::unique_lock lock(mutex_);
    if (!latest_) filled_.wait_for(lock, kMicroseconds);
    return std::exchange(latest_, std::nullopt);
  }

 private:
  bthread::Mutex mutex_;
  bthread::ConditionVariable filled_;
  std::optional<Servers> latest_;
};

Servers ToServers(const std::set<internal::IpEndpoint>& endpoints) {
  Servers servers;
  for (const auto& [ip, port] : endpoints) {
    const std::string host = absl::StrContains(ip, ':') ? absl::StrCat("[", ip, "]") : ip;
    butil::EndPoint point;
    if (butil::str2endpoint(host.c_str(), port, &point) == 0) servers.emplace_back(point);
  }
  return servers;
}

// Destroying a subscription waits for its thread, which a bthread must not do.
void Retire(Subscription subscription) {
  subscription.Cancel();
  try {
    std::thread([retired = std::move(subscription)] {}).detach();
  } catch (const std::system_error&) {
    Log(LogLevel::kWarning, "no thread could be started, so a bthread waited for a watch to end");
  }
}

class NamingService final : public brpc::NamingService {
 public:
  explicit NamingService(std::shared_ptr<Registry> registry) : registry_(std::move(registry)) {}

  int RunNamingService(const char* name, brpc::NamingServiceActions* actions) override {
    const auto mailbox = std::make_shared<Mailbox>();
    internal::Target target(name);
    if (target.service().empty()) return EINVAL;
    auto following = Follow(registry_, target.service(),
                            [mailbox, target, registry = registry_](const auto&) mutable {
                              const auto endpoints = target.Resolve(*registry);
                              if (endpoints.ok()) mailbox->Put(ToServers(*endpoints));
                            });
    if (!following.ok()) return EAGAIN;
    // Channel::Init waits for a first list, so a first sync that fails must give an empty one.
    bool answered = false;
    while (bthread_stopped(bthread_self()) == 0) {
      std::optional<Servers> servers = mailbox->Take();
      if (!servers && !answered && FirstSyncFailed(*following)) servers.emplace();
      if (!servers) continue;
      actions->ResetServers(*servers);
      answered = true;
    }
    Retire(*std::move(following));
    return 0;
  }

  brpc::NamingService* New() const override { return new NamingService(registry_); }
  void Destroy() override { delete this; }
  void Describe(std::ostream& out, const brpc::DescribeOptions& /*options*/) const override {
    out << "podreg";
  }

 private:
  static bool FirstSyncFailed(const Subscription& following) {
    const absl::Status synced = following.WaitForSync(Deadline());
    // A sync that timed out looks like one that is under way, except in the health report.
    const absl::Status cause =
        absl::IsDeadlineExceeded(synced) ? following.health().last_error : synced;
    if (!cause.ok()) Log(LogLevel::kWarning, std::string(cause.message()));
    return !cause.ok();
  }

  const std::shared_ptr<Registry> registry_;
};

}  // namespace

absl::Status EnableBrpcNaming(std::shared_ptr<Registry> registry, const std::string& scheme) {
  if (!registry || scheme.empty())
    return absl::InvalidArgumentError("the registry or scheme is empty");
  // brpc keeps the prototype for good.
  auto* prototype = new NamingService(std::move(registry));
  if (brpc::NamingServiceExtension()->Register(scheme, prototype) == 0) return absl::OkStatus();
  prototype->Destroy();
  return absl::AlreadyExistsError("brpc has a naming service for " + scheme + "://");
}

}  // namespace podreg

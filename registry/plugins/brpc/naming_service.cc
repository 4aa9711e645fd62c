#include "podreg/brpc/naming_service.h"

#include <brpc/naming_service.h>
#include <bthread/bthread.h>
#include <bthread/condition_variable.h>

#include <optional>
#include <thread>

#include "absl/base/thread_annotations.h"
#include "client/base/host_port.h"
#include "podreg/registry/follow.h"
#include "podreg/registry/target.h"

namespace podreg {
namespace {

using Servers = std::vector<brpc::ServerNode>;

// From the follower's thread to the naming bthread. Waiting here frees the bthread's worker.
class Mailbox {
 public:
  void Put(Servers servers) {
    const Lock lock(mutex_);
    latest_ = std::move(servers);
    filled_.notify_one();
  }

  // bthread_stop also ends the wait. The timeout covers a stop that comes just before it.
  std::optional<Servers> Take() {
    constexpr long kMicroseconds = 50'000;
    Lock lock(mutex_);
    if (!latest_) filled_.wait_for(lock.held, kMicroseconds);
    return std::exchange(latest_, std::nullopt);
  }

 private:
  // brpc's own lock, in a form that the compiler can check.
  struct ABSL_LOCKABLE Mutex : bthread::Mutex {};
  struct ABSL_SCOPED_LOCKABLE Lock {
    explicit Lock(Mutex& mutex) ABSL_EXCLUSIVE_LOCK_FUNCTION(mutex) : held(mutex) {}
    ~Lock() ABSL_UNLOCK_FUNCTION() = default;
    std::unique_lock<bthread::Mutex> held;
  };

  Mutex mutex_;
  bthread::ConditionVariable filled_;
  std::optional<Servers> latest_ ABSL_GUARDED_BY(mutex_);
};

Servers ToServers(const std::set<IpEndpoint>& endpoints) {
  Servers servers;
  for (const auto& [ip, port] : endpoints) {
    const std::string address = internal::JoinHostPort(ip, std::to_string(port));
    butil::EndPoint point;
    if (butil::str2endpoint(address.c_str(), &point) == 0) servers.emplace_back(point);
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
    const absl::StatusOr<Target> target = ParseTarget(name);
    if (!target.ok()) return EINVAL;
    auto resolve = [mailbox, resolver = TargetResolver(*target),
                    registry = registry_](const auto& /*changed*/) mutable {
      const auto endpoints = resolver.Resolve(*registry);
      if (endpoints.ok()) mailbox->Put(ToServers(*endpoints));
    };
    auto following = Follow(registry_, target->service, std::move(resolve));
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

#include "podreg/brpc/naming_service.h"

#include <brpc/naming_service.h>
#include <bthread/bthread.h>
#include <bthread/condition_variable.h>

#include <cmath>
#include <optional>
#include <thread>

#include "absl/base/thread_annotations.h"
#include "client/base/host_port.h"
#include "podreg/registry/follow.h"
#include "podreg/registry/resolver.h"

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

// The nodes that take calls. Each one's tag is its part as a whole number, which wrr and wr read.
Servers ToServers(const Resolution& resolution) {
  Servers servers;
  for (const EndpointGroup& group : resolution.groups) {
    for (const IpEndpoint& endpoint : group.endpoints) {
      const std::string address =
          internal::JoinHostPort(endpoint.ip, std::to_string(endpoint.port));
      butil::EndPoint point;
      if (endpoint.priority > 0 || butil::str2endpoint(address.c_str(), &point) != 0) continue;
      // A new tag costs a new connection. In one group, a weight stays as other nodes come and go.
      const double part = group.share == 1 ? endpoint.weight * 1e3 : endpoint.share * 1e6;
      servers.emplace_back(point, std::to_string(std::lround(std::clamp(part, 1., 1e9))));
    }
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
    if (!target.ok()) {
      Log(LogLevel::kWarning, std::string(target.status().message()));
      return EINVAL;
    }
    auto resolve = [mailbox, resolver = TargetResolver(*target), registry = registry_]() mutable {
      const auto resolution = resolver.Resolve(*registry);
      if (!resolution.ok()) return;
      if (absl::IsInvalidArgument(resolution->why_empty)) {
        Log(LogLevel::kWarning, std::string(resolution->why_empty.message()));
      }
      mailbox->Put(ToServers(*resolution));
    };
    auto following = FollowTarget(registry_, *target, std::move(resolve));
    if (!following.ok()) {
      Log(LogLevel::kWarning, std::string(following.status().message()));
      return absl::IsInvalidArgument(following.status()) ? EINVAL : EAGAIN;
    }
    // Channel::Init waits for a first list, so a first sync that fails must give an empty one.
    bool answered = false;
    Servers present;
    while (bthread_stopped(bthread_self()) == 0) {
      std::optional<Servers> servers = mailbox->Take();
      if (!servers && !answered && FirstSyncFailed(*following)) servers.emplace();
      if (!servers) continue;
      // brpc removes before it adds, and takes a new tag for a new server. In two steps, no call
      // meets an empty list.
      std::set both(present.begin(), present.end());
      both.insert(servers->begin(), servers->end());
      actions->ResetServers({both.begin(), both.end()});
      present = *std::move(servers);
      actions->ResetServers(present);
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
    const HealthReport health = following.health();
    const bool starting = health.state == HealthReport::State::kStarting;
    if (absl::IsDeadlineExceeded(synced) && !starting) return false;
    const absl::Status cause = absl::IsDeadlineExceeded(synced) ? health.last_error : synced;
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

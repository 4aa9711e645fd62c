#include "registry/programs/counts/siblings.h"

#include <algorithm>
#include <future>

#include "absl/strings/str_join.h"
#include "client/base/host_port.h"
#include "client/base/status.h"
#include "registry/dialects/kratos_ports.h"
#include "registry/remote/daemon_client.h"

namespace podreg::daemon {
namespace {

using internal::Cat;
using internal::MutexLock;

constexpr Duration kAnswerTimeout = std::chrono::seconds(2);
constexpr Duration kPauseBetweenRounds(100);
// Labels that are mistyped may match a whole fleet.
constexpr size_t kMaxSiblings = 32;

bool MayHaveClients(const Object& pod) {
  return pod.pod_phase() == "Running" && !pod.pod_ip().empty();
}

absl::StatusOr<program::CallSheet> AskOne(const ObjectPtr& pod, const std::stop_token& stop) {
  const std::vector<internal::DeclaredPort> ports = internal::DeclaredPorts(*pod);
  const auto http = std::ranges::find(ports, "http", &internal::DeclaredPort::name);
  if (http == ports.end()) return absl::FailedPreconditionError("it has no port named http");
  PODREG_ASSIGN_OR_RETURN(
      internal::DaemonClient client,
      internal::DaemonClient::Make(
          "http://" + internal::JoinHostPort(pod->pod_ip(), Cat(http->number)), {}, {}));
  client.BypassProxy();
  PODREG_ASSIGN_OR_RETURN(
      const std::string json,
      client.Read(kSiblingsPath, {.deadline = After(kAnswerTimeout), .stop = stop}));
  return program::ParseCallSheet(json);
}

}  // namespace

absl::Status Siblings::Start(const RegistryOptions& options, const Metadata& labels) {
  own_ = internal::FindOwnPod(options);
  PODREG_ASSIGN_OR_RETURN(
      pods_, SharedInformer::Open(options.client, {.resource = Resource::Pods(),
                                                   .namespace_name = own_.namespace_name,
                                                   .label_selector = absl::StrJoin(
                                                       labels, ",", absl::PairFormatter("=")),
                                                   .pod_ports = true}));
  return worker_.Start(std::bind_front(&Siblings::Run, this));
}

uint64_t Siblings::AskForRound() {
  if (!pods_) return 0;
  const MutexLock lock(mutex_);
  asked_.NotifyAll();
  return wanted_ = begun_ + 1;
}

bool Siblings::HasDone(uint64_t round) const {
  const MutexLock lock(mutex_);
  return done_ >= round;
}

void Siblings::Run(const std::stop_token& stop) {
  const auto wake = WakeOnStop(stop, mutex_, asked_);
  while (internal::Sleep(*RealClock(), kPauseBetweenRounds, stop)) {
    MutexLock lock(mutex_);
    while (wanted_ == begun_ && !stop.stop_requested()) asked_.Wait(lock);
    begun_ = wanted_;
    lock.Unlock();
    auto round = std::make_shared<const Round>(AskAll(stop));
    lock.Lock();
    last_ = std::move(round);
    done_ = begun_;
  }
}

Siblings::Round Siblings::AskAll(const std::stop_token& stop) const {
  Round round;
  absl::StatusOr<std::vector<ObjectPtr>> pods =
      pods_->List();  // NOLINT(bugprone-unchecked-optional-access): it has started
  if (!pods.ok())
    return {.missing = {{.error = Cat("cannot list the replicas: ", pods.status().message())}}};
  if (pods->empty())
    return {.missing = {{.error = Cat("no pod in namespace ", own_.namespace_name,
                                      " has the labels of --siblings")}}};
  std::erase_if(*pods, [&](const ObjectPtr& pod) {
    return !MayHaveClients(*pod) || pod->name() == own_.name;
  });
  if (pods->size() > kMaxSiblings)
    return {.missing = {{.error = Cat("--siblings matches more than ", kMaxSiblings, " pods")}}};
  std::vector<std::future<absl::StatusOr<program::CallSheet>>> answers;
  for (const ObjectPtr& pod : *pods)
    answers.push_back(std::async(std::launch::async, AskOne, pod, stop));
  for (size_t i = 0; i < answers.size(); ++i) {
    const Object& pod = *(*pods)[i];
    if (absl::StatusOr<program::CallSheet> sheet = answers[i].get(); sheet.ok()) {
      round.sheets.push_back(*std::move(sheet));
    } else if (!pod.deleting()) {
      // One that is stopping has had its clients keep their counts.
      round.missing.push_back(
          {std::string(pod.name()), std::string(sheet.status().message()), pod.pod_ready()});
    }
  }
  return round;
}

void Siblings::AddTo(program::CallSheet& sheet,
                     absl::FunctionRef<bool(const CallSeries&)> wanted) const {
  MutexLock lock(mutex_);
  const std::shared_ptr<const Round> round = last_;
  lock.Unlock();
  for (const program::CallSheet& other : round->sheets) sheet.Add(other, wanted);
  sheet.missing = round->missing;
}

}  // namespace podreg::daemon

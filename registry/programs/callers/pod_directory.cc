#include "registry/programs/callers/pod_directory.h"

#include <arpa/inet.h>

#include <algorithm>
#include <set>

#include "podreg/client/log.h"
#include "watcher/cache/pool.h"

namespace podreg::daemon {
namespace {

using internal::Cat;
using internal::MutexLock;

Query PodsIn(const std::string& namespace_name) {
  return {.resource = Resource::Pods(), .namespace_name = namespace_name, .pod_placement = true};
}

}  // namespace

PodDirectory::PodDirectory(DirectoryOptions options,
                           std::shared_ptr<const internal::NodeZones> zones)
    : options_(std::move(options)),
      zones_(std::move(zones)),
      own_(internal::FindOwnPod(options_.registry)) {}

absl::Status PodDirectory::Start() {
  const std::vector<std::string>& served = options_.registry.namespaces;
  if (served.size() == 1) return Watch(served.front(), options_.is_needed);
  return chooser_.Start(std::bind_front(&PodDirectory::ChooseWatches, this, health_.Add()));
}

void PodDirectory::ChooseWatches(size_t source, const std::stop_token& stop) {
  Client& client = *options_.registry.client;
  absl::Status everywhere;
  while (true) {
    everywhere = client.CurrentVersion(PodsIn(kAllNamespaces), {.stop = stop}).status();
    if (everywhere.ok() || absl::IsPermissionDenied(everywhere)) break;
    SetHealth(source, {.state = HealthReport::State::kStarting, .last_error = everywhere});
    if (!internal::Sleep(*RealClock(), client.options().max_retry_delay, stop)) return;
  }
  const std::vector<std::string>& served = options_.registry.namespaces;
  std::set<std::string> names(served.begin(), served.end());
  names.insert(options_.other_namespaces.begin(), options_.other_namespaces.end());
  if (!options_.sibling_labels.empty()) names.insert(own_.namespace_name);
  if (everywhere.ok()) names = {kAllNamespaces};
  is_partial_ = !everywhere.ok();
  absl::Status started;
  for (const std::string& name : names)
    started.Update(Watch(
        name, options_.is_needed && (everywhere.ok() || std::ranges::count(served, name) > 0)));
  SetHealth(source, started.ok() ? HealthReport()
                                 : HealthReport{.state = HealthReport::State::kStarting,
                                                .last_error = started});
}

absl::Status PodDirectory::Watch(const std::string& namespace_name, bool is_needed) {
  PODREG_ASSIGN_OR_RETURN(
      std::shared_ptr<Pods> pods,
      internal::AcquireInformer<Pod>(
          options_.registry.client, PodsIn(namespace_name),
          [this](const ObjectPtr& pod, const Pod* held) { return Decode(*pod, held); },
          is_needed ? internal::Right::kNeeded : internal::Right::kOptional));
  const auto on_health = [this, is_needed, source = health_.Add(),
                          said = false](HealthReport health) mutable {
    if (!is_needed && health.state == HealthReport::State::kStarting &&
        absl::IsPermissionDenied(health.last_error)) {
      if (!std::exchange(said, true))
        Log(LogLevel::kWarning, Cat("callers are not known there: ", health.last_error.message()));
      health = {};
    }
    SetHealth(source, health);
  };
  watches_.emplace_back(
      std::move(pods),
      Pods::Listener{.on_changes = [this](auto changes, auto /*cause*/) { OnChanges(changes); },
                     .on_health = on_health});
  return absl::OkStatus();
}

void PodDirectory::SetHealth(size_t source, const HealthReport& health) {
  const MutexLock lock(health_mutex_);
  health_.Set(source, health);
  options_.on_health(health_.report());
}

PodDirectory::Ip PodDirectory::Parse(std::string_view text) {
  Ip ip{};
  const std::string as_ipv6 = Cat(text.find(':') == std::string_view::npos ? "::ffff:" : "", text);
  return inet_pton(AF_INET6, as_ipv6.c_str(), ip.data()) == 1 ? ip : Ip();
}

PodDirectory::Pods::ItemPtr PodDirectory::Decode(const Object& pod, const Pod* held) const {
  const bool is_idle = pod.pod_stopped_containers() > 0 && pod.pod_last_start() == 0;
  const bool has_finished =
      pod.pod_phase() == "Succeeded" || pod.pod_phase() == "Failed" || (pod.deleting() && is_idle);
  const bool is_at_home = pod.namespace_name() == own_.namespace_name;
  const bool is_unplaced = pod.pod_node().empty() && pod.pod_ip().empty();
  if (has_finished || is_unplaced || pod.pod_host_network() ||
      (is_at_home && pod.name() == own_.name))
    return nullptr;
  const auto has_label = [&](const auto& label) {
    return pod.labels().Find(label.first) == label.second;
  };
  const std::array ips{Parse(pod.pod_ip()), Parse(pod.pod_second_ip())};
  uint64_t got_ips = internal::VersionNumber(pod.resource_version());
  if (held != nullptr && held->ips == ips) got_ips = held->got_ips;
  if (held == nullptr && health().state == HealthReport::State::kStarting) got_ips = 0;
  return std::make_shared<const Pod>(
      Pod{.space = std::string(pod.namespace_name()),
          .own_name = std::string(pod.name()),
          .zone = std::string(pod.labels().Find(internal::kZoneLabel).value_or("")),
          .machine = internal::MachineForZoneOf(pod),
          .ips = ips,
          .got_ips = got_ips,
          .started = std::max(pod.created(), pod.pod_last_start()),
          .is_sibling = is_at_home && !options_.sibling_labels.empty() &&
                        std::ranges::all_of(options_.sibling_labels, has_label),
          .is_idle = is_idle,
          .is_silent = pod.pod_silent()});
}

void PodDirectory::OnChanges(std::span<const Pods::Change> changes) {
  const MutexLock lock(mutex_);
  for (const auto& [before, after] : changes) {
    if (before && before->ips.front() == Ip()) --without_ip_;
    if (after && after->ips.front() == Ip()) ++without_ip_;
    for (const Ip& ip : before ? before->ips : std::array<Ip, 2>()) {
      const auto found = by_ip_.find(ip);
      if (found == by_ip_.end()) continue;
      auto& pods = found->second;
      pods.erase(std::ranges::remove(pods, before.get()).begin(), pods.end());
      if (pods.empty()) by_ip_.erase(found);
    }
    for (const Ip& ip : after ? after->ips : std::array<Ip, 2>()) {
      if (ip != Ip()) by_ip_[ip].push_back(after.get());
    }
  }
}

std::optional<CallingPod> PodDirectory::At(const std::string& ip) const {
  const Ip address = Parse(ip);
  const MutexLock lock(mutex_);
  const auto found = by_ip_.find(address);
  if (found == by_ip_.end()) return std::nullopt;
  const Pod& pod = *std::ranges::max(
      found->second, {}, [](const Pod* one) { return std::pair(one->got_ips, one->started); });
  return CallingPod{.namespace_name = pod.space,
                    .name = pod.own_name,
                    .zone = pod.machine == 0 ? pod.zone : zones_->Of(pod.machine),
                    .is_sibling = pod.is_sibling,
                    .is_idle = pod.is_idle,
                    .is_silent = pod.is_silent};
}

bool PodDirectory::ExpectsAnAddress() const {
  const MutexLock lock(mutex_);
  return without_ip_ > 0;
}

}  // namespace podreg::daemon

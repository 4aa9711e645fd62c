#include "registry/programs/callers/visit.h"

#include <algorithm>

#include "client/base/digest.h"
#include "client/base/status.h"
#include "registry/dialects/dialect.h"

namespace podreg::daemon {
namespace {

using internal::Cat;
using internal::IsShownTo;
using internal::MutexLock;
using internal::NotShownTo;
using internal::Sight;
using internal::StatePtr;

constexpr size_t kMaxNoted = 1000;

}  // namespace

XdsCaller::Identity Visit::Identify() {
  if (!guard_.directory_ || ip_.empty()) return {};
  const MutexLock lock(mutex_);
  if (!refusal_.ok()) return {.admission = internal::Unshared(refusal_)};
  std::optional<CallingPod> pod = guard_.directory_->At(ip_);
  const bool must_be_sure = !pod_ && guard_.enforces();
  // A silent pod's successor may be in a namespace that a partial directory cannot see.
  if (must_be_sure && pod && (pod->is_idle || (pod->is_silent && guard_.directory_->is_partial())))
    pod.reset();
  const bool is_awaited = pod ? must_be_sure && pod->is_silent && guard_.AwaitsSuccessor(ip_)
                              : !pod_ && guard_.StillAwaits(since_);
  if (const absl::Status refusal = Decide(pod, is_awaited); !refusal.ok()) {
    if (!is_awaited) refusal_ = internal::Unshared(refusal);
    return {.admission = refusal, .is_awaited = is_awaited};
  }
  if (!pod) return {.is_awaited = is_awaited};
  pod_ = pod;
  held_to_ = guard_.ConfinementOf(*pod);
  return {.namespace_name = pod->namespace_name, .zone = pod->zone};
}

absl::Status Visit::Decide(const std::optional<CallingPod>& pod, bool is_awaited) {
  if (guard_.reports() && !pod && !pod_ && !std::exchange(is_suspected_, true)) guard_.Suspect(ip_);
  if (!guard_.enforces()) return absl::OkStatus();
  if (pod_) {
    if (pod && guard_.ConfinementOf(*pod) == held_to_) return absl::OkStatus();
    return absl::UnavailableError(
        Cat(ip_, " is no longer the address of the pod that called from it"));
  }
  if (is_awaited)
    return absl::UnavailableError(Cat("podregd does not know the pod at ", ip_, " yet"));
  if (pod) return absl::OkStatus();
  absl::Status unknown = guard_.Unknown(ip_);
  guard_.Note(ip_, ip_, unknown);
  return unknown;
}

absl::Status Visit::MayRead(const std::string& namespace_name, const std::string& service) {
  const MutexLock lock(mutex_);
  if (held_to_.empty() || held_to_ == namespace_name ||
      IsShownTo(held_to_, namespace_name, guard_.policies_->Find(namespace_name, service).get())) {
    return absl::OkStatus();
  }
  return Refuse(NotShownTo(held_to_, namespace_name, service));
}

absl::Status Visit::MayList(std::span<const std::string> namespaces,
                            const internal::KeyNames& keys) {
  const MutexLock lock(mutex_);
  if (held_to_.empty()) return absl::OkStatus();
  if (guard_.reports()) ReportHidden(namespaces, keys);
  Sight by_key{held_to_};
  if (by_key.Check(namespaces, "").ok()) return absl::OkStatus();
  for (const auto& [namespace_name, name] : SightIn(namespaces).opened)
    by_key.opened.emplace(namespace_name, internal::KeyName(name));
  absl::Status first;
  for (const std::string& key : keys) {
    const absl::Status shown = by_key.Check(namespaces, key == internal::kEveryKey ? "" : key);
    if (!shown.ok()) first.Update(Refuse(shown));
  }
  return first;
}

void Visit::ReportHidden(std::span<const std::string> namespaces, const internal::KeyNames& keys) {
  for (const StatePtr& state : guard_.index_->States("")) {
    const std::string& there = state->namespace_name;
    if ((namespaces.empty() || std::ranges::count(namespaces, there) > 0) &&
        internal::Covers(keys, internal::KeyName(state->name)) &&
        !IsShownTo(held_to_, there, state->policy.get())) {
      Refuse(NotShownTo(held_to_, there, state->name)).IgnoreError();
    }
  }
}

absl::Status Visit::Refuse(const absl::Status& refusal) {
  if (noted_.size() >= kMaxNoted) noted_.clear();
  if (pod_ && noted_.insert(internal::Digest(refusal.message())).second)
    guard_.Note(held_to_, Cat("pod ", held_to_, "/", pod_->name), refusal);
  return guard_.enforces() ? refusal : absl::OkStatus();
}

std::string Visit::confined_to() const {
  const MutexLock lock(mutex_);
  return guard_.enforces() ? held_to_ : "";
}

bool Visit::Sees(std::string_view namespace_name, std::string_view service) const {
  const std::string own = confined_to();
  return own.empty() ||
         IsShownTo(own, namespace_name, guard_.policies_->Find(namespace_name, service).get());
}

std::vector<StatePtr> Visit::StatesIn(const internal::Index& index, std::string_view name) const {
  std::vector<StatePtr> states = index.States(name);
  std::erase_if(states, [own = confined_to()](const StatePtr& state) {
    return !own.empty() && !IsShownTo(own, state->namespace_name, state->policy.get());
  });
  return states;
}

std::string Visit::ViewKey() const {
  const MutexLock lock(mutex_);
  return guard_.enforces() ? Cat(held_to_, " ", PolicyRevision()) : "";
}

uint64_t Visit::PolicyRevision() const {
  return guard_.enforces() && !held_to_.empty() ? guard_.policies_->revision() : 0;
}

Sight Visit::SightIn(std::span<const std::string> namespaces) const {
  const std::string all = kAllNamespaces;
  Sight sight{held_to_};
  for (const std::string& there : namespaces.empty() ? std::span(&all, 1) : namespaces) {
    for (const auto& [service, policy] : guard_.policies_->In(there)) {
      if (service.first != held_to_ && IsShownTo(held_to_, service.first, policy.get()))
        sight.opened.insert(service);
    }
  }
  return sight;
}

std::optional<internal::ReaderFacts> Visit::TakeNews(std::span<const std::string> namespaces) {
  const MutexLock lock(mutex_);
  if (!pod_) return std::nullopt;
  bool is_news =
      std::tie(told_.namespace_name, told_.zone) != std::tie(pod_->namespace_name, pod_->zone);
  told_.namespace_name = pod_->namespace_name;
  told_.zone = pod_->zone;
  const uint64_t revision = PolicyRevision();
  const bool stays_home = namespaces.size() == 1 && namespaces.front() == held_to_;
  if (std::exchange(told_revision_, revision) != revision && guard_.enforces() &&
      !held_to_.empty() && !stays_home) {
    const std::optional<Sight> old = std::exchange(told_.sight, SightIn(namespaces));
    is_news = is_news || old != told_.sight;
  }
  return is_news ? std::optional(told_) : std::nullopt;
}

bool Visit::HasNews() {
  const Identity now = Identify();
  const MutexLock lock(mutex_);
  if (!now.admission.ok() || !pod_) return !now.admission.ok();
  return told_.zone != pod_->zone || told_.namespace_name != pod_->namespace_name ||
         (told_.sight && told_revision_ != PolicyRevision());
}

}  // namespace podreg::daemon

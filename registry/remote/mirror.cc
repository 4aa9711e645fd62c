#include "registry/remote/mirror.h"

#include <algorithm>

#include "client/base/status.h"

namespace podreg::internal {
namespace {

using State = HealthReport::State;

// With the rest of a request's line, it fits the 8 KiB that proxies allow.
constexpr size_t kMaxKeyBytes = 7000;

void Report(const HealthReport& news, Mirror::Follower& follower) {
  HealthReport& health = follower.health;
  if (health.state != news.state) health.since = news.since;
  health.state = news.state;
  if (!news.last_error.ok()) health.last_error = Unshared(news.last_error);
  follower.index.SetHealth(follower.source, health);
}

void ReportFailure(const absl::Status& cause, Mirror::Follower& follower) {
  Report({.state = follower.replay > 0 ? State::kStale : State::kStarting,
          .since = std::chrono::system_clock::now(),
          .last_error = cause},
         follower);
}

EntryPtr EntryOf(const StreamEvent& put, int64_t clock_lead, EntryFactory& factory) {
  std::shared_ptr<Entry> entry = factory.Make(*put.record, put.site);
  entry->facts = put.facts;
  if (uint32_t& since = entry->facts.ready_since; since != 0)
    since = static_cast<uint32_t>(std::clamp<int64_t>(since + clock_lead, 0, UnixNow()));
  if (!put.live || !put.pod_keys.text.empty()) {
    entry->faults = std::make_unique<const EntryFaults>(
        EntryFaults{.stopped = put.live ? "" : "podregd says so", .pod_keys = put.pod_keys});
  }
  return entry;
}

// What rounding and the way here explain counts as none, so that a new stream changes no entry.
int64_t LeadOver(uint32_t their_time) {
  const int64_t lead = int64_t{UnixNow()} - their_time;
  return their_time == 0 || std::abs(lead) <= 2 ? 0 : lead;
}

PolicyPtr Outdated(Policy policy, std::string cause) {
  policy.outdated = std::move(cause);
  return std::make_shared<const Policy>(std::move(policy));
}

// Callers may all sit in one zone, so one that podregd has found counts only if the policy says so.
PolicyPtr ForCallerIn(const std::string& zone, const PolicyPtr& policy) {
  if (policy->zones == ZonePolicy::kUnset || policy->caller_zone == zone) return policy;
  auto near = std::make_shared<Policy>(*policy);
  near->caller_zone = zone;
  return near;
}

KeyNames Without(const KeyNames& keys, const KeyNames& others) {
  KeyNames rest;
  std::ranges::set_difference(keys, others, std::inserter(rest, rest.end()));
  return rest;
}

}  // namespace

void Mirror::Add(Follower& follower) {
  followers_.emplace(follower.name, &follower);
  Offer(follower);
}

void Mirror::Remove(const Follower& follower) {
  auto place = followers_.lower_bound(follower.name);
  while (place->second != &follower) ++place;
  followers_.erase(place);
}

KeyNames Mirror::Wanted() const {
  KeyNames keys;
  size_t bytes = 0;
  for (const auto& [name, follower] : followers_) {
    bytes += name.size() + 1;
    if (name.empty() || bytes > kMaxKeyBytes) return {kEveryKey};
    keys.insert(keys.end(), KeyFor(name));
  }
  return keys;
}

bool Mirror::StreamHas(const Follower& follower) const {
  const std::string key = KeyFor(follower.name);
  return replayed_ && Covers(keys_, key) && (!request_ || Covers(requested_keys_, key));
}

KeyNames Mirror::Begin() {
  decoder_.Restart();
  source_health_ = {.state = State::kStarting};
  return keys_ = Wanted();
}

absl::Status Mirror::Feed(std::string_view bytes) {
  return decoder_.Feed(bytes, [this](const StreamEvent& event) { return Handle(event); });
}

void Mirror::End(const absl::Status& cause) {
  replaying_ = replayed_ = false;
  request_.reset();
  services_.clear();
  policies_.clear();
  if (cause.ok()) return;
  ++counters_->errors;
  for (const auto& [name, follower] : followers_) ReportFailure(cause, *follower);
}

const KeyRequest* Mirror::KeysToAskFor() {
  if (!request_ && replayed_ && has_followers()) {
    requested_keys_ = Wanted();
    if (requested_keys_ == keys_) return nullptr;
    request_ = {
        .stream = stream_,
        .serial = ++requests_,
        .add = Without(requested_keys_, keys_),
        .drop = requested_keys_.contains(kEveryKey) ? KeyNames() : Without(keys_, requested_keys_)};
  }
  return request_ ? &*request_ : nullptr;
}

void Mirror::FailKeyRequest(const absl::Status& cause) {
  ++counters_->errors;
  for (const auto& [name, follower] : followers_) {
    if (!StreamHas(*follower)) ReportFailure(cause, *follower);
  }
}

absl::Status Mirror::Handle(const StreamEvent& event) {
  using enum StreamEvent::Kind;
  switch (event.kind) {
    case kPut:
    case kDelete:
    case kPolicy: return HandleChange(event);
    case kCaller: HandleCaller(*event.reader); return absl::OkStatus();
    case kPosition: position_ = event.position; return absl::OkStatus();
    case kHello:
      instance_ = event.instance;
      stream_ = event.stream;
      several_namespaces_ = event.several_namespaces;
      own_namespace_ = own_zone_ = "";
      sight_ = nullptr;
      clock_lead_ = LeadOver(event.time);
      unsaid_policy_ =
          event.has_policies
              ? NoPolicy()
              : Outdated({}, "policies are not followed, as this podregd is too old to serve them");
      break;
    case kHealth: source_health_ = *event.health; break;
    case kFollowed:
      if (!request_ || request_->serial != event.serial) break;
      request_.reset();
      keys_ = std::move(requested_keys_);
      break;
    case kReplay:
      services_.clear();
      policies_.clear();
      nodes_ = 0;
      ++replays_;
      replaying_ = true;
      replayed_ = false;
      break;
    case kReplayed:
      if (!std::exchange(replaying_, false) || source_health_.state == State::kStarting) {
        return absl::DataLossError("its stream ends a replay that had no start, or no health");
      }
      replayed_ = true;
      if (std::exchange(ever_replayed_, true)) ++counters_->relists;
      break;
  }
  for (const auto& [name, follower] : followers_) {
    if (event.kind != kFollowed || follower->replay != replays_) Offer(*follower);
  }
  return absl::OkStatus();
}

absl::Status Mirror::HandleChange(const StreamEvent& event) {
  if (!replaying_ && !replayed_)
    return absl::DataLossError("its stream has nodes before any replay");
  event.kind == StreamEvent::Kind::kPolicy ? HandlePolicy(event) : HandleNodes(event);
  if (nodes_ + policies_.size() <= max_nodes_) return absl::OkStatus();
  return absl::ResourceExhaustedError(
      Cat("its stream is past the limit of ", max_nodes_, " nodes"));
}

void Mirror::HandlePolicy(const StreamEvent& event) {
  const ServiceId id(event.service, event.site.namespace_name);
  const PolicyPtr known = PolicyOf(id);
  const bool knows_less =
      !event.policy->outdated.empty() && event.policy->holder.empty() && !known->holder.empty();
  const PolicyPtr told = ForCallerIn(own_zone_, event.policy);
  if (knows_less || *known == *told) return;
  policies_[id] = told;
  if (told == unsaid_policy_) policies_.erase(id);
  PublishIfKnown(id);
}

void Mirror::HandleCaller(const ReaderFacts& reader) {
  own_namespace_ = reader.namespace_name;
  own_zone_ = reader.zone;
  sight_ = reader.sight ? std::make_shared<const Sight>(*reader.sight) : nullptr;
  for (const auto& [name, follower] : followers_) {
    if (!replayed_ || follower->replay != replays_) continue;
    Introduce(*follower);
    // Why it has no node may have changed, and plugins ask only after a new state.
    if (!name.empty()) follower->index.Put(Emptied({"", follower->name, 0}, NextRevision()));
  }
  for (auto& [id, policy] : policies_) {
    const PolicyPtr near = ForCallerIn(own_zone_, policy);
    if (std::exchange(policy, near) != near) PublishIfKnown(id);
  }
}

void Mirror::Introduce(const Follower& follower) const {
  const std::string home = own_namespace_.empty() ? kAllNamespaces : own_namespace_;
  if (follower.homeless) follower.index.SetHome(several_namespaces_ ? home : "");
  follower.index.SetSight(sight_);
}

void Mirror::PublishIfKnown(const ServiceId& id) {
  if (const auto service = services_.find(id); service != services_.end())
    Publish(id, service->second);
}

PolicyPtr Mirror::PolicyOf(const ServiceId& id) const {
  const auto found = policies_.find(id);
  return found == policies_.end() ? unsaid_policy_ : found->second;
}

void Mirror::HandleNodes(const StreamEvent& event) {
  const PackedRecord& record = *event.record;
  const std::string_view space = event.site.namespace_name;
  const auto service =
      services_.try_emplace({record.name, std::string(space)}, space, record.name, nullptr).first;
  StateEditor& editor = service->second;
  for (const PackedNode& node : record.nodes) {
    if (editor.RemoveNode(record.version, node.id, event.site.dialect)) --nodes_;
  }
  if (event.kind == StreamEvent::Kind::kPut) {
    editor.Add(EntryOf(event, clock_lead_, factory_));
    nodes_ += record.nodes.size();
  }
  Publish(service->first, editor);
  if (editor.empty()) services_.erase(service);
}

void Mirror::Publish(const ServiceId& id, StateEditor& editor) {
  StatePtr state;
  // The view of every service first, so that it is never behind a name's own.
  for (const std::string_view name : {std::string_view(), std::string_view(id.first)}) {
    for (auto [next, end] = followers_.equal_range(name); replayed_ && next != end; ++next) {
      if (next->second->replay != replays_) continue;
      if (!state) ++counters_->events;
      if (!state) state = editor.Share(NextRevision(), PolicyOf(id));
      next->second->index.Put(state);
    }
  }
}

// A podregd that cannot follow policies must not undo what another has said, such as an abort.
void Mirror::KeepKnownPolicies(const Follower& follower) {
  for (const StatePtr& state : follower.index.States(follower.name)) {
    const ServiceId id(state->name, state->namespace_name);
    const std::string cause = PolicyOf(id)->outdated;
    const Policy& held = *state->policy;
    if (!cause.empty() && (held.outdated.empty() || !held.holder.empty()))
      policies_[id] = Outdated(held, cause);
  }
}

void Mirror::Offer(Follower& follower) {
  if (!StreamHas(follower)) return;
  const bool trusted =
      source_health_.synced() || follower.replay == 0 || follower.instance == instance_;
  if (follower.replay != replays_ && trusted) {
    KeepKnownPolicies(follower);
    const uint64_t revision = NextRevision();
    std::vector<StatePtr> states;
    for (auto next = services_.lower_bound({follower.name, ""}); next != services_.end(); ++next) {
      if (!follower.name.empty() && next->first.first != follower.name) break;
      states.push_back(next->second.Share(revision, PolicyOf(next->first)));
    }
    Introduce(follower);
    follower.index.Replace(states);
    follower.replay = replays_;
    follower.instance = instance_;
  }
  Report(source_health_, follower);
}

}  // namespace podreg::internal

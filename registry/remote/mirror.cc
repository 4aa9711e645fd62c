#include "registry/remote/mirror.h"

#include "client/base/status.h"
#include "registry/format/dialect.h"

namespace podreg::internal {
namespace {

using State = HealthReport::State;

// With the rest of a request's line, it fits the 8 KiB that proxies allow.
constexpr size_t kMaxKeyBytes = 7000;

void Report(const HealthReport& news, HealthReport& health) {
  if (health.state != news.state) health.since = news.since;
  health.state = news.state;
  if (!news.last_error.ok()) health.last_error = Unshared(news.last_error);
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
  ++counters_->revision;
}

KeyNames Mirror::Wanted() const {
  KeyNames keys;
  size_t bytes = 0;
  for (const auto& [name, follower] : followers_) {
    bytes += name.size() + 1;
    if (name.empty() || bytes > kMaxKeyBytes) return {};
    keys.insert(KeyName(name));
  }
  return keys;
}

void Mirror::Begin(KeyNames keys) {
  keys_ = std::move(keys);
  decoder_.Restart();
  source_health_ = {.state = State::kStarting};
}

absl::Status Mirror::Feed(std::string_view bytes) {
  return decoder_.Feed(bytes, [this](const StreamEvent& event) { return Handle(event); });
}

void Mirror::End(const absl::Status& cause) {
  if (!cause.ok()) {
    detours_ = 0;
  } else if (replayed_ && source_health_.synced()) {
    detours_ = kMaxDetours;
  }
  RetireTable();
  if (!cause.ok()) Fail(cause);
}

void Mirror::Fail(const absl::Status& cause) {
  ++counters_->errors;
  for (const auto& [name, follower] : followers_) {
    Report({.state = follower->shown ? State::kStale : State::kStarting,
            .since = std::chrono::system_clock::now(),
            .last_error = cause},
           follower->health);
  }
}

void Mirror::RetireTable() {
  if (std::exchange(replayed_, false)) older_ = table_;
  table_ = nullptr;
}

absl::Status Mirror::Handle(const StreamEvent& event) {
  using enum StreamEvent::Kind;
  switch (event.kind) {
    case kPut:
    case kDelete: return HandleNodes(event);
    case kHello:
      if (detours_ > 0 && event.instance != instance_) {
        --detours_;
        return absl::CancelledError("another replica answered");
      }
      detours_ = 0;
      instance_ = event.instance;
      break;
    case kHealth: source_health_ = *event.health; break;
    case kReplay:
      if (table_ && !replayed_) {
        Fail(absl::UnavailableError(
            "podregd's view changes faster than this reader takes a replay"));
      }
      RetireTable();
      table_ = std::make_shared<NodeTable>();
      break;
    case kReplayed:
      if (!table_ || source_health_.state == State::kStarting) {
        return absl::DataLossError("its stream ends a replay that had no start, or no health");
      }
      replayed_ = true;
      if (std::exchange(older_, nullptr)) ++counters_->relists;
      break;
  }
  for (const auto& [name, follower] : followers_) Offer(*follower);
  return absl::OkStatus();
}

absl::Status Mirror::HandleNodes(const StreamEvent& event) {
  if (!table_) return absl::DataLossError("its stream has nodes before any replay");
  const EntryChanges changes = table_->Apply(event, factory_, older_.get());
  if (replayed_) {
    ++counters_->events;
    for (const std::string_view name : {std::string_view(event.record->name), {}}) {
      for (auto [next, end] = followers_.equal_range(name); next != end; ++next) {
        if (next->second->shown == table_) next->second->index.Apply(changes);
      }
    }
    ++counters_->revision;
  }
  if (table_->node_count() <= max_nodes_) return absl::OkStatus();
  return absl::ResourceExhaustedError(
      Cat("its stream is past the limit of ", max_nodes_, " nodes"));
}

void Mirror::Offer(Follower& follower) {
  if (!replayed_ || !(keys_.empty() || keys_.contains(KeyName(follower.name)))) return;
  const bool trusted = source_health_.synced() || !follower.shown || follower.instance == instance_;
  if (follower.shown != table_ && trusted) {
    const NodeTable none;
    follower.index.Apply(table_->Since(follower.shown ? *follower.shown : none, follower.name));
    follower.shown = table_;
    follower.instance = instance_;
    ++counters_->revision;
  }
  Report(source_health_, follower.health);
}

}  // namespace podreg::internal

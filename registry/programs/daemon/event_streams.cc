#include "registry/programs/daemon/event_streams.h"

#include <atomic>
#include <optional>

#include "client/base/status.h"
#include "registry/programs/common/json_output.h"

namespace podreg::daemon {
namespace {

using internal::Cat;
using internal::ChangeFeed;
using internal::EntryUpdate;
using internal::KeyNames;
using internal::MutexLock;

constexpr size_t kChunkBytes = 16384;
// As much as one request can name.
constexpr size_t kMaxKeyBytes = size_t{32} * 1024;
constexpr size_t kMaxEncodedBytes = size_t{4} << 20U;
// A reader decides to leave a stale replica only when it hears from it.
constexpr Duration kStaleHeartbeat(500);

// Appends the feed's next changes. `at_mark` follows those before the feed's mark, and is cleared.
// So is `policies`, which the feed may fill, and which comes before the nodes that it is about.
void Fill(ChangeFeed& feed, const auto& encode, std::string& policies, std::string& at_mark,
          StreamPart& part) {
  while (part.bytes.size() < kChunkBytes && !part.is_all) {
    const EntryUpdate update = feed.Next();
    part.bytes += std::exchange(policies, {});
    part.is_all = update.empty() && at_mark.empty();
    part.bytes += update.empty() ? std::exchange(at_mark, {}) : encode(update);
  }
}

// JSON holds no line break, so no annotation can start an event of its own.
std::string ResultEvent(EntryUpdate update) {
  return Cat("data: ", program::ToJson(internal::ToResult(update)), "\n\n");
}

}  // namespace

EventStream StreamResults(std::shared_ptr<internal::Index> index, const Visit& visit,
                          const Target& target, bool replay, std::function<void()> wake) {
  const auto feed = std::make_shared<ChangeFeed>(
      std::move(index), internal::Selection{.target = target, .confined_to = visit.confined_to()},
      std::move(wake));
  feed->Follow({internal::KeyFor(target.service)}, replay);
  if (replay) feed->Mark();
  return [feed, at_mark = std::string(replay ? internal::kReplayedEvent : "")]() mutable {
    StreamPart part;
    std::string no_policies;
    Fill(*feed, ResultEvent, no_policies, at_mark, part);
    return part;
  };
}

class ReaderStreams::Stream {
 public:
  Stream(ReaderStreams& owner, std::shared_ptr<Visit> visit, const internal::StreamScope& scope,
         std::string position, Duration heartbeat, std::function<void()> wake)
      : owner_(owner),
        visit_(std::move(visit)),
        namespaces_(scope.namespaces),
        heartbeat_(heartbeat),
        wake_(std::move(wake)),
        feed_(
            owner.index_,
            {.namespaces = scope.namespaces,
             .dialects = scope.dialects,
             .reach = internal::Reach::kPlan,
             .confined_to = visit_->confined_to(),
             .on_policy = [this](const auto& state) { policies_ += internal::PolicyEvent(state); }},
            wake_, &owner.replays_),
        floor_(std::move(position)) {}
  Stream(const Stream&) = delete;
  Stream& operator=(const Stream&) = delete;
  ~Stream() {
    const MutexLock lock(owner_.mutex_);
    owner_.streams_.erase(id_);
  }

  const std::string& id() const { return id_; }

  absl::Status ChangeKeys(const internal::KeyRequest& request) {
    const MutexLock lock(keys_mutex_);
    // It has come twice, or late.
    if (request.serial <= serial_ && serial_ > 0) return absl::OkStatus();
    KeyNames keys = keys_;
    for (const std::string& key : request.drop) keys.erase(key);
    keys.insert(request.add.begin(), request.add.end());
    if (keys.contains(internal::kEveryKey)) keys = {internal::kEveryKey};
    size_t bytes = 0;
    for (const std::string& key : keys) bytes += key.size() + 1;
    if (bytes > kMaxKeyBytes) {
      return internal::Invalid("a stream's keys are limited to ", kMaxKeyBytes, " bytes");
    }
    // The reader learns of a refusal from its facts, and gets the service once it is opened.
    visit_->MayList(namespaces_, request.add).IgnoreError();
    feed_.Follow(keys, true);
    keys_ = std::move(keys);
    serial_ = request.serial;
    wake_();
    return absl::OkStatus();
  }

  StreamPart Take() {
    StreamPart part{.heartbeat = heartbeat_};
    const bool first = !told_health_;
    // News is read first and sent last, so that it follows the changes that made it true.
    const bool reads_news = at_mark_.empty();
    if (reads_news) {
      at_mark_ = TakeNews();
      if (!at_mark_.empty()) feed_.Mark();
    }
    Fill(feed_, std::bind_front(&ReaderStreams::Encode, &owner_), policies_, at_mark_, part);
    // These two are read last and sent first, so that the reader knows why a service has gone, and
    // is never further than it says.
    if (const auto facts = visit_->TakeNews(namespaces_))
      part.bytes.insert(0, internal::CallerEvent(*facts));
    if (floor_.empty() && !part.bytes.empty()) {
      const std::string position = owner_.index_->positions().Text();
      if (std::exchange(told_position_, position) != position)
        part.bytes.insert(0, internal::PositionEvent(position));
    }
    if (first) {
      part.bytes.insert(0,
                        Cat(internal::HelloEvent(owner_.instance_, id_, owner_.several_namespaces_),
                            internal::kReplayEvent));
    }
    part.is_all &= reads_news;
    if (told_health_ && !told_health_->first) part.heartbeat = kStaleHeartbeat;
    return part;
  }

 private:
  std::string TakeNews() {
    HealthReport health = feed_.index().health().report();
    if (!floor_.empty() && owner_.index_->positions().HasReached(floor_, opened_)) floor_.clear();
    if (!floor_.empty() && health.synced()) {
      health = {
          .state = HealthReport::State::kStale,
          .since = std::chrono::system_clock::now(),
          .last_error = absl::UnavailableError("it is behind the replica that was read before")};
    }
    std::string news;
    const std::pair state(health.synced(), health.last_error.code());
    const auto told = std::exchange(told_health_, state);
    if (told != state) news = internal::HealthEvent(health);
    if (!told) news += internal::kReplayedEvent;
    const uint64_t serial = serial_;
    if (std::exchange(told_serial_, serial) != serial) news += internal::FollowedEvent(serial);
    return news;
  }

  ReaderStreams& owner_;
  const std::shared_ptr<Visit> visit_;
  const std::vector<std::string> namespaces_;
  // Whoever knows it can change the keys.
  const std::string id_ = internal::RandomId();
  const Duration heartbeat_;
  const std::function<void()> wake_;
  ChangeFeed feed_;

  // Taken before the index's.
  internal::Mutex keys_mutex_;
  KeyNames keys_ ABSL_GUARDED_BY(keys_mutex_);
  // Of the last request that the feed has taken.
  std::atomic<uint64_t> serial_ = 0;

  // These belong to whoever calls Take. The first is the reader's position, until it is reached.
  std::string floor_;
  const Deadline opened_ = std::chrono::steady_clock::now();
  std::string told_position_;
  // Whether it was synced, and its last error.
  std::optional<std::pair<bool, absl::StatusCode>> told_health_;
  uint64_t told_serial_ = 0;
  std::string policies_;
  std::string at_mark_;
};

ReaderStreams::ReaderStreams(std::shared_ptr<internal::Index> index, bool several_namespaces)
    : index_(std::move(index)),
      several_namespaces_(several_namespaces),
      instance_(internal::RandomId()) {}

std::string ReaderStreams::Encode(EntryUpdate update) {
  const internal::EntryPtr& entry = update.front().subject().entry;
  const auto is_its = [&](const auto& change) { return change.subject().entry == entry; };
  if (update.size() != entry->nodes.size() || !std::ranges::all_of(update, is_its)) {
    return internal::NodesEvent(update, index_->liveness());
  }
  if (encoded_bytes_ > kMaxEncodedBytes || std::chrono::steady_clock::now() > forget_at_) {
    encoded_ = {};
    encoded_bytes_ = 0;
    forget_at_ = After(std::chrono::seconds(1));
  }
  auto& [source, text] = encoded_[{entry.get(), update.front().action() == Action::kDelete}];
  // Otherwise a new entry could pass for one that had its address.
  if (source.expired()) {
    source = entry;
    text = internal::NodesEvent(update, index_->liveness());
    encoded_bytes_ += text.size();
  }
  return text;
}

EventStream ReaderStreams::Open(std::shared_ptr<Visit> visit, KeyNames keys,
                                const internal::StreamScope& scope, Duration heartbeat,
                                std::function<void()> wake, std::string position) {
  const auto stream = std::make_shared<Stream>(*this, std::move(visit), scope, std::move(position),
                                               heartbeat, std::move(wake));
  if (keys.empty()) keys = {internal::kEveryKey};
  stream->ChangeKeys({.add = std::move(keys)}).IgnoreError();
  const MutexLock lock(mutex_);
  streams_[stream->id()] = stream;
  return [stream] { return stream->Take(); };
}

absl::Status ReaderStreams::ChangeKeys(const internal::KeyRequest& request) {
  MutexLock lock(mutex_);
  const auto found = streams_.find(request.stream);
  const std::shared_ptr<Stream> stream = found == streams_.end() ? nullptr : found->second.lock();
  lock.Unlock();
  if (!stream) return absl::NotFoundError("this replica of podregd has no such stream");
  return stream->ChangeKeys(request);
}

}  // namespace podreg::daemon

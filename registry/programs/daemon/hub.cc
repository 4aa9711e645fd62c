#include "registry/programs/daemon/hub.h"

#include <random>

#include "client/base/status.h"
#include "registry/format/dialect.h"
#include "watcher/cache/health_parts.h"

namespace podreg::daemon {
namespace {

using internal::MutexLock;

constexpr size_t kChunkBytes = 16384;
// A registry does not tell of a change in its health, so it is asked this often.
constexpr Duration kHealthPeriod(200);
// A watch that resumes is synced as it opens, and the events that it missed come only then.
constexpr Duration kCatchUpTime = std::chrono::seconds(1);

std::string NewInstance() {
  std::random_device random;
  return internal::Cat(absl::Hex(random(), absl::kZeroPad8), absl::Hex(random(), absl::kZeroPad8));
}

Service ToService(const internal::LiveEntry& entry) {
  Service service = entry.ToService();
  for (const internal::EntryNode& node : entry.nodes) service.nodes.push_back(entry.ToNode(node));
  return service;
}

}  // namespace

// The hub's lock guards it.
struct Hub::Reader {
  // The empty one stands for every service.
  internal::KeyNames keys;
  internal::StreamScope scope;
  std::function<void()> wake;
  // If set, both lists are empty, and changes pass it by.
  bool needs_replay = true;
  // What is left of one, with the next chunk last, and how much of that has been sent.
  std::vector<internal::ChunkedList<Put>::Chunk> replay{};
  size_t replayed_puts = 0;
  std::deque<EventPtr> backlog{};
  size_t backlog_bytes = 0;

  bool Takes(const Event& event) const {
    const std::vector<std::string>& names = scope.namespaces;
    return std::ranges::count(scope.dialects, event.dialect) > 0 &&
           (names.empty() || std::ranges::count(names, event.namespace_name) > 0);
  }
};

Hub::Hub(const DialectRegistries& registries) : instance_(NewInstance()) {
  for (const auto& [dialect, registry] : registries) {
    Source& source = sources_.emplace_back();
    source.dialect = dialect;
    source.registry = registry;
  }
}

absl::StatusOr<Hub::Stream> Hub::Open(internal::KeyNames keys, internal::StreamScope scope,
                                      std::function<void()> wake) {
  PODREG_RETURN_IF_ERROR(Start());
  if (keys.empty() || keys.contains("")) keys = {""};
  const std::shared_ptr<Reader> reader(
      new Reader{.keys = std::move(keys), .scope = std::move(scope), .wake = std::move(wake)},
      [this](Reader* ended) { Close(*std::unique_ptr<Reader>(ended)); });
  const MutexLock lock(mutex_);
  for (const std::string& key : reader->keys) readers_[key].insert(reader.get());
  return [this, reader, hello = internal::HelloEvent(instance_)]() mutable {
    return hello.empty() ? Take(*reader) : std::exchange(hello, {});
  };
}

void Hub::Close(Reader& reader) {
  const MutexLock lock(mutex_);
  for (const std::string& key : reader.keys) {
    readers_[key].erase(&reader);
    if (readers_[key].empty()) readers_.erase(key);
  }
}

absl::Status Hub::Start() {
  const MutexLock lock(start_mutex_);
  for (Source& source : sources_) {
    if (source.started) continue;
    PODREG_ASSIGN_OR_RETURN(source.watcher,
                            source.registry->Watch({.replay = true, .by_namespace = true}));
    source.decoder.Restart();
    PODREG_RETURN_IF_ERROR(source.decoder.Feed(internal::HelloEvent(instance_),
                                               [](const auto&) { return absl::OkStatus(); }));
    CatchUp(source);
    PODREG_RETURN_IF_ERROR(source.worker.Start([this, &source](const std::stop_token& stop) {
      const std::stop_callback end(stop, [&source] { source.watcher.Stop(); });
      while (!stop.stop_requested()) {
        const absl::StatusOr<Result> result = source.watcher.Next(After(kHealthPeriod));
        if (result.ok()) Publish(source, *result);
        CatchUp(source);
      }
    }));
    source.started = true;
  }
  return absl::OkStatus();
}

// The health is read first and sent last, so that "synced" follows the changes that made it true.
void Hub::CatchUp(Source& source) {
  const HealthReport health = source.registry->Health();
  for (absl::StatusOr<Result> result; (result = source.watcher.Next(Deadline())).ok();) {
    Publish(source, *result);
  }
  if (!health.synced()) source.settled_at = After(kCatchUpTime);
  if (!health.synced() || std::chrono::steady_clock::now() >= source.settled_at) {
    PublishHealth(source.dialect, health);
  }
}

void Hub::Publish(Source& source, const Result& result) {
  const auto encode = [&](Action action, const Service& service) {
    return std::make_shared<const Event>(
        Event{.text = internal::NodesEvent(action, source.dialect, service),
              .namespace_name = service.nodes.front().namespace_name,
              .dialect = source.dialect});
  };
  const EventPtr event = encode(result.action, result.service);
  // It reads its own event as a reader does, so that a replay gives what the changes added up to.
  internal::EntryChanges changes;
  const absl::Status read = source.decoder.Feed(event->text, [&](const auto& decoded) {
    changes = source.table.Apply(decoded, source.factory);
    return absl::OkStatus();
  });
  if (!read.ok()) {
    Log(LogLevel::kWarning,
        internal::Cat("readers go without a change to ", internal::Quote(result.service.name), ": ",
                      read.message()));
    return;
  }
  const std::string key = internal::KeyName(result.service.name);

  const MutexLock lock(mutex_);
  Puts& entries = entries_[key];
  const auto place_of = [&](const internal::LiveEntryPtr& entry) {
    return entries.PartitionPoint(
        [&](const Put& put) { return std::less()(put.entry, entry.get()); });
  };
  for (const internal::EntryChange& change : changes) {
    if (change.before) entries.Erase(place_of(change.before));
    if (!change.after) continue;
    const bool is_the_event = result.action != Action::kDelete && &change == &changes.back() &&
                              change.after->nodes.size() == result.service.nodes.size();
    entries.Insert(place_of(change.after),
                   {change.after.get(),
                    is_the_event ? event : encode(Action::kCreate, ToService(*change.after))});
  }
  if (entries.empty()) entries_.erase(key);
  for (const std::string& wanted : {key, std::string()}) {
    const auto readers = readers_.find(wanted);
    if (readers == readers_.end()) continue;
    for (Reader* reader : readers->second) {
      if (reader->Takes(*event)) Push(event, *reader);
    }
  }
}

void Hub::PublishHealth(Dialect dialect, const HealthReport& health) {
  const MutexLock lock(mutex_);
  const auto [known, is_first] = health_.try_emplace(dialect);
  if (!is_first && known->second.state == health.state &&
      known->second.last_error.code() == health.last_error.code()) {
    return;
  }
  known->second = {.state = health.state,
                   .since = health.since,
                   .last_error = internal::Unshared(health.last_error)};
  std::set<Reader*> everyone;
  for (const auto& [key, readers] : readers_) everyone.insert(readers.begin(), readers.end());
  for (Reader* reader : everyone) Push(HealthFor(*reader), *reader);
}

Hub::EventPtr Hub::HealthFor(const Reader& reader) const {
  HealthReport whole;
  for (const Dialect dialect : reader.scope.dialects) {
    internal::MergeHealth(health_.at(dialect), whole);
  }
  return std::make_shared<const Event>(Event{.text = internal::HealthEvent(whole)});
}

void Hub::Push(const EventPtr& event, Reader& reader) {
  if (reader.needs_replay) return;
  if (reader.backlog.empty()) reader.wake();
  reader.backlog.push_back(event);
  reader.backlog_bytes += event->text.size();
  if (reader.backlog.size() <= kMaxBacklogEvents && reader.backlog_bytes <= kMaxBacklogBytes)
    return;
  reader.needs_replay = true;
  reader.replay.clear();
  reader.backlog.clear();
  reader.backlog_bytes = 0;
}

void Hub::QueueReplay(Reader& reader) {
  reader.needs_replay = false;
  reader.replayed_puts = 0;
  for (const std::string& key : reader.keys) {
    const auto [first, end] =
        key.empty() ? std::pair(entries_.begin(), entries_.end()) : entries_.equal_range(key);
    for (auto service = first; service != end; ++service) {
      std::ranges::copy(service->second.Share().chunks(), std::back_inserter(reader.replay));
    }
  }
  const auto end = std::make_shared<const Event>(
      Event{.text = internal::Cat(HealthFor(reader)->text, internal::kReplayedEvent)});
  reader.backlog = {end};
  reader.backlog_bytes = end->text.size();
}

std::string Hub::Take(Reader& reader) {
  const MutexLock lock(mutex_);
  std::string bytes;
  if (reader.needs_replay) {
    QueueReplay(reader);
    bytes = internal::kReplayEvent;
  }
  while (bytes.size() < kChunkBytes && !reader.replay.empty()) {
    const std::vector<Put>& puts = *reader.replay.back();
    const Event& event = *puts[reader.replayed_puts].event;
    if (reader.Takes(event)) bytes += event.text;
    if (++reader.replayed_puts < puts.size()) continue;
    reader.replay.pop_back();
    reader.replayed_puts = 0;
  }
  if (reader.replay.empty()) reader.replay.shrink_to_fit();
  for (; bytes.size() < kChunkBytes && !reader.backlog.empty(); reader.backlog.pop_front()) {
    bytes += reader.backlog.front()->text;
    reader.backlog_bytes -= reader.backlog.front()->text.size();
  }
  return bytes;
}

}  // namespace podreg::daemon

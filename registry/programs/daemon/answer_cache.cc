#include "registry/programs/daemon/answer_cache.h"

#include <algorithm>

#include "client/base/status.h"

namespace podreg::daemon {

using internal::MutexLock;

absl::StatusOr<Answer> AnswerCache::Get(const std::string& key, uint64_t revision, Deadline asked,
                                        const std::function<absl::StatusOr<std::string>()>& build) {
  const std::shared_ptr<Slot> slot = Find(key);
  const MutexLock lock(slot->mutex);
  if (slot->begun > asked || slot->revision >= revision) return slot->answer;
  const Deadline begun = std::chrono::steady_clock::now();
  PODREG_ASSIGN_OR_RETURN(std::string body, build());
  slot->revision = revision;
  slot->begun = begun;
  slot->answer.etag =
      internal::Cat("\"", absl::Hex(std::hash<std::string>()(body)), "-", body.size(), "\"");
  slot->answer.body = std::make_shared<const std::string>(std::move(body));
  Account(slot, slot->answer.body->size());
  return slot->answer;
}

std::shared_ptr<AnswerCache::Slot> AnswerCache::Find(const std::string& key) {
  const MutexLock lock(mutex_);
  if (const auto found = std::ranges::find(places_, key, &Place::key); found != places_.end()) {
    places_.splice(places_.begin(), places_, found);
  } else {
    places_.push_front({.key = key, .slot = std::make_shared<Slot>()});
    if (places_.size() > max_answers_) places_.pop_back();
  }
  return places_.front().slot;
}

void AnswerCache::Account(const std::shared_ptr<Slot>& slot, size_t bytes) {
  const MutexLock lock(mutex_);
  size_t total = 0;
  for (Place& place : places_) {
    if (place.slot == slot) place.bytes = bytes;
    total += place.bytes;
  }
  for (; total > max_bytes_ && places_.size() > 1; places_.pop_back())
    total -= places_.back().bytes;
}

}  // namespace podreg::daemon

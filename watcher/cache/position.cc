#include "watcher/cache/position.h"

#include <algorithm>
#include <map>

#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "client/base/hash.h"
#include "client/base/strings.h"

namespace podreg::internal {
namespace {

// Two healthy watches run about this far apart at most.
constexpr Duration kOrdinaryLag(250);
// Whatever clients claim, they cause no more requests than this.
constexpr Duration kBetweenDoubts = std::chrono::seconds(1);

// "ID-VERSION" or "ID-VERSION-NEWEST-COUNT" for each watch, with "_" between them.
std::map<std::string, LastChange> ParsePositions(std::string_view text) {
  std::map<std::string, LastChange> changes;
  for (const absl::string_view watch : absl::StrSplit(ToAbsl(text), '_', absl::SkipEmpty())) {
    std::vector<std::string> fields = absl::StrSplit(watch, absl::MaxSplits('-', 3));
    fields.resize(4);
    changes[fields[0]] = {VersionNumber(fields[1]), VersionNumber(fields[2]),
                          VersionNumber(fields[3])};
  }
  return changes;
}

}  // namespace

uint64_t VersionNumber(std::string_view version) {
  uint64_t number = 0;
  return absl::SimpleAtoi(ToAbsl(version), &number) ? number : 0;
}

void WatchPosition::Identify(const Query& query) {
  const uint64_t hash = StableHash(Cat(query.resource.plural, " ", query.namespace_name, " ",
                                       query.label_selector, " ", query.field_selector));
  const MutexLock lock(mutex_);
  id_ = Cat(absl::Hex(hash >> 32U));
}

void WatchPosition::Expect(const LastChange& change) {
  const MutexLock lock(mutex_);
  expected_ = change;
}

void WatchPosition::Reach(uint64_t version, uint64_t count) {
  const MutexLock lock(mutex_);
  version_ = version;
  count_ = count;
  excused_ = false;
}

void WatchPosition::Excuse() {
  const MutexLock lock(mutex_);
  excused_ = true;
}

void WatchPosition::Confirm(uint64_t version, Deadline time) {
  const MutexLock lock(mutex_);
  confirmed_version_ = version;
  confirmed_at_ = time;
}

std::stop_token WatchPosition::UntilDoubted() {
  const MutexLock lock(mutex_);
  doubt_ = std::stop_source();
  return doubt_.get_token();
}

bool WatchPosition::HasReached(const LastChange& other, Deadline since) {
  MutexLock lock(mutex_);
  if (version_ >= other.version || excused_) return true;
  // It has every object of that list, and so with the same count it has no other.
  const bool is_list = other.newest > 0;
  if (is_list && version_ >= other.newest && count_ == other.count) return true;
  // What the server itself had not reached is from another history: its etcd has been restored.
  if (confirmed_at_ >= since) return confirmed_version_ < other.version;
  const Deadline now = RealClock()->Now();
  if (now < std::max(After(kOrdinaryLag, since), next_doubt_)) return false;
  next_doubt_ = After(kBetweenDoubts, now);
  std::stop_source doubt = doubt_;
  lock.Unlock();
  doubt.request_stop();
  return false;
}

void Positions::Add(std::shared_ptr<WatchPosition> watch) {
  const MutexLock lock(mutex_);
  watches_.push_back(std::move(watch));
}

std::string Positions::Text() const {
  std::string text;
  const MutexLock lock(mutex_);
  for (const auto& watch : watches_) {
    const MutexLock of_watch(watch->mutex_);
    const LastChange last = watch->expected_;
    if (last.version == 0) continue;
    absl::StrAppend(&text, text.empty() ? "" : "_", watch->id_, "-", last.version);
    if (last.newest > 0) absl::StrAppend(&text, "-", last.newest, "-", last.count);
  }
  return text;
}

bool Positions::HasReached(std::string_view text, Deadline since) const {
  const std::map<std::string, LastChange> theirs = ParsePositions(text);
  std::vector<std::pair<WatchPosition*, LastChange>> to_compare;
  const MutexLock lock(mutex_);
  for (const auto& watch : watches_) {
    const MutexLock of_watch(watch->mutex_);
    const auto same = theirs.find(watch->id_);
    if (same != theirs.end()) to_compare.emplace_back(watch.get(), same->second);
  }
  // As while podregd goes from -n to -A. Versions still tell, but a quiet watch may seem to lag.
  if (to_compare.empty()) {
    uint64_t newest = 0;
    for (const auto& [id, change] : theirs) newest = std::max(newest, change.version);
    for (const auto& watch : watches_) to_compare.push_back({watch.get(), {.version = newest}});
  }
  // Each is asked, so that all that lag ask the server at once.
  return std::ranges::count_if(to_compare, [&](const auto& one) {
           return !one.first->HasReached(one.second, since);
         }) == 0;
}

}  // namespace podreg::internal

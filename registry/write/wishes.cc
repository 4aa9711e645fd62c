#include "registry/write/wishes.h"

#include <algorithm>
#include <array>

#include "client/base/digest.h"
#include "client/base/status.h"
#include "registry/format/fence.h"
#include "watcher/cache/source_health.h"

namespace podreg::internal {
namespace {

using Kind = Wish::Kind;
using State = AnnouncementReport::State;

bool IsFinal(State state) { return state != State::kPending && state != State::kRegistered; }

bool IsOwnedBy(const Record& record, const std::string& owner) {
  return record.stamp && record.stamp->owner == owner;
}

bool IsAnnounced(const Draft& draft, const std::string& name, const Object& pod) {
  return std::ranges::any_of(draft.Stored(name), [&](const Record& record) {
    return record.stamp && WhyFenced(*record.stamp, pod).empty();
  });
}

// By key name. They point into the pod.
using EntryDigests = absl::flat_hash_map<std::string_view, size_t>;

EntryDigests DigestEntries(const Object& pod, std::span<const Dialect> dialects) {
  EntryDigests digests(pod.annotations().size());
  for (const Dialect dialect : dialects) {
    for (const StoredEntry& entry : FormatOf(dialect).Find(pod)) {
      digests[entry.key_name] += Digest(dialect, entry.digest);
    }
  }
  return digests;
}

// Of all else that goes into a written entry.
size_t DigestStatus(const Object& pod) {
  return Digest(pod.uid(), pod.pod_ip(), pod.pod_second_ip(), pod.pod_restarts(),
                pod.pod_containers(), pod.pod_stopped_containers(), pod.pod_ports());
}

absl::Status TakenOver() {
  return absl::CancelledError(
      "another writer has replaced the entry, as a pod holds one for each name");
}

// Cancelled is how Apply says that the entry was taken over.
State StateAfter(const absl::Status& outcome) {
  if (outcome.ok()) return State::kRegistered;
  if (absl::IsCancelled(outcome)) return State::kReplaced;
  const bool hopeless = absl::IsNotFound(outcome) || absl::IsInvalidArgument(outcome) ||
                        absl::IsAlreadyExists(outcome);
  return hopeless ? State::kFailed : State::kPending;
}

}  // namespace

WishPtr Wishes::Add(Wish wish) {
  return wishes_.emplace_back(std::make_shared<Wish>(std::move(wish)));
}

template <typename Predicate>
void Wishes::DropIf(const Predicate& predicate) {
  for (const WishPtr& wish : wishes_) wish->wanted = !predicate(wish);
  std::erase_if(wishes_, [](const WishPtr& wish) { return !wish->wanted; });
}

WishPtr Wishes::Register(std::vector<Service> services) {
  return Add({.kind = Kind::kRegister, .services = std::move(services)});
}

WishPtr Wishes::Deregister(const Service& service) {
  std::vector<AnnouncedPtr> known = announcements_;
  // One whose first call still waits is not among those. It keeps its other nodes if some are
  // named.
  for (const WishPtr& wish : wishes_) {
    if (wish->announced && !wish->accepted && service.nodes.empty())
      known.push_back(wish->announced);
  }
  const bool ours = std::ranges::count(known, service.name, &Announced::name) > 0;
  for (const AnnouncedPtr& announced : known) {
    if (announced->name != service.name) continue;
    End(announced, State::kWithdrawn, absl::CancelledError("the announcement was withdrawn"));
    if (service.nodes.empty()) WantWithdrawal(*announced);
  }
  return Add({.kind = Kind::kDeregister, .services = {service}, .warns = !ours});
}

WishPtr Wishes::Announce(const AnnouncedPtr& announced, const Service& service) {
  return Add({.kind = Kind::kAnnounce,
              .services = {service},
              .owner = announced->owner,
              .announced = announced});
}

WishPtr Wishes::Withdraw(const AnnouncedPtr& announced) {
  End(announced, State::kWithdrawn, absl::CancelledError("the announcement was withdrawn"));
  WantWithdrawal(*announced);
  return announced->withdrawal;
}

// An announcement that has ended already keeps its report.
void Wishes::End(const AnnouncedPtr& announced, State state, const absl::Status& why) {
  if (!IsFinal(announced->report.state)) announced->report = {.state = state, .error = why};
  DropIf([&](const WishPtr& wish) { return wish->announced == announced; });
  // A failure shows in the health report until the announcement is withdrawn or replaced.
  if (state != State::kFailed) std::erase(announcements_, announced);
}

void Wishes::WantWithdrawal(Announced& announced) {
  if (announced.withdrawal) return;
  Wish wish{.kind = Kind::kWithdraw,
            .services = {{.name = announced.name}},
            .owner = announced.owner,
            .fulfilled = !announced.may_be_stored};
  announced.withdrawal = wish.fulfilled ? std::make_shared<Wish>(wish) : Add(wish);
}

absl::Status Wishes::Apply(const Wish& wish, Draft& draft) const {
  if (wish.kind == Kind::kDeregister || wish.kind == Kind::kWithdraw) {
    return draft.Remove(wish.services.front(), wish.owner);
  }
  if (wish.announced && !wish.announced->takes_over) {
    for (const Record& stored : draft.Stored(wish.announced->name)) {
      if (!IsOwnedBy(stored, wish.owner)) return TakenOver();
    }
  }
  return draft.Put(wish.services, wish.owner);
}

PodPatch Wishes::NextPatch(std::vector<WishPtr>& batch, const Object& pod) {
  Draft draft(pod, dialects_);
  std::vector<WishPtr> undecided;
  for (const WishPtr& wish : batch) {
    if (!wish->wanted) continue;
    const size_t edits = draft.edits();
    const bool announced = wish->warns && IsAnnounced(draft, wish->services.front().name, pod);
    if (const absl::Status refusal = Apply(*wish, draft); !refusal.ok()) {
      // What takes the entry over may be an earlier wish of this batch, which can still fail.
      Draft stored(pod, dialects_);
      const bool only_drafted =
          absl::IsCancelled(refusal) && !absl::IsCancelled(Apply(*wish, stored));
      only_drafted ? undecided.push_back(wish) : Settle(wish, refusal);
    } else if (wish->announced) {
      wish->announced->may_be_stored = true;
    } else if (announced && draft.edits() > edits) {
      wish->warns = false;
      Log(LogLevel::kWarning,
          Cat("a process on pod ", pod_name_, " announced ", Quote(wish->services.front().name),
              "; if it is still running, it will restore the entry; podreg cordon keeps it out"));
    }
  }
  std::erase_if(batch, [&](const WishPtr& wish) {
    return !wish->wanted || std::ranges::count(undecided, wish) > 0;
  });
  return draft.NextPatch();
}

void Wishes::Settle(const WishPtr& wish, const absl::Status& outcome) {
  if (!wish->wanted) return;
  // An entry dies with its pod.
  wish->fulfilled = outcome.ok() || (wish->kind == Kind::kWithdraw && absl::IsNotFound(outcome));
  wish->outcome = wish->fulfilled ? absl::OkStatus() : Failed(*wish, outcome);
  if (wish->kind == Kind::kAnnounce) return SettleAnnouncement(wish, outcome);
  if (wish->kind == Kind::kWithdraw) return;
  if (wish->kind == Kind::kRegister && outcome.ok()) Supersede(*wish);
  DropIf([&](const WishPtr& other) { return other == wish; });
}

void Wishes::SettleAnnouncement(const WishPtr& wish, const absl::Status& outcome) {
  const AnnouncedPtr announced = wish->announced;
  const State state = StateAfter(outcome);
  if (!wish->accepted) {
    if (!outcome.ok() && !IsTransient(outcome) && state != State::kReplaced) {
      return DropIf([&](const WishPtr& other) { return other == wish; });
    }
    wish->accepted = true;
    if (std::ranges::count(announcements_, announced) == 0) announcements_.push_back(announced);
    if (state != State::kReplaced) Supersede(*wish);
  }
  const absl::Status error = Failed(*wish, outcome);
  if (announced->report.error.ok()) announced->unwell_since = std::chrono::system_clock::now();
  if (outcome.ok()) {
    announced->takes_over = false;
  } else {
    Log(LogLevel::kWarning, Cat(error.message(), state == State::kPending ? "; retrying" : ""));
  }
  if (IsFinal(state)) return End(announced, state, error);
  announced->report = {.state = state, .error = error};
}

// The later call wins, also over an earlier one that has yet to be written.
void Wishes::Supersede(const Wish& later) {
  const auto names = [&](const Announced& announced) {
    return std::ranges::count(later.services, announced.name, &Service::name) > 0;
  };
  for (const WishPtr& earlier : std::vector(wishes_)) {
    if (earlier.get() == &later) break;
    if (!earlier->announced || !names(*earlier->announced)) continue;
    if (earlier->announced == later.announced) {
      DropIf([&](const WishPtr& other) { return other == earlier; });
      continue;
    }
    End(earlier->announced, State::kReplaced, Failed(*earlier, TakenOver()));
    WantWithdrawal(*earlier->announced);
    earlier->announced->withdrawal->fulfilled |= later.fulfilled;
  }
  std::erase_if(announcements_, [&](const AnnouncedPtr& announced) {
    return announced->report.state == State::kFailed && names(*announced);
  });
}

bool Wishes::Recheck(const Object* pod) {
  const auto entries = pod != nullptr ? DigestEntries(*pod, dialects_) : EntryDigests();
  const size_t status = pod != nullptr ? DigestStatus(*pod) : 0;
  std::optional<Draft> draft;
  const auto holds = [&](const Wish& wish) {
    if (pod == nullptr) return wish.kind == Kind::kWithdraw;
    // What one wish would repair must not count for the next.
    if (!draft || draft->edits() > 0) draft.emplace(*pod, dialects_);
    if (wish.kind == Kind::kWithdraw) {
      return std::ranges::none_of(draft->Stored(wish.services.front().name),
                                  [&](const Record& one) { return IsOwnedBy(one, wish.owner); });
    }
    return Apply(wish, *draft).ok() && draft->edits() == 0;
  };
  bool any = false;
  for (const WishPtr& wish : wishes_) {
    if (!wish->fulfilled) continue;
    // Only wishes that stand are kept once they are fulfilled, and each has one service.
    const auto entry = entries.find(KeyName(wish->services.front().name));
    const size_t seen = Digest(status, entry != entries.end() ? entry->second : 0);
    if (wish->held_at == seen) continue;
    wish->fulfilled = holds(*wish);
    wish->held_at = wish->fulfilled ? std::optional(seen) : std::nullopt;
    any = any || !wish->fulfilled;
  }
  return any;
}

void Wishes::ForgetWithdrawals() {
  DropIf([](const WishPtr& wish) { return wish->kind == Kind::kWithdraw && wish->fulfilled; });
}

std::vector<WishPtr> Wishes::Unfulfilled() const {
  std::vector<WishPtr> unfulfilled = wishes_;
  std::erase_if(unfulfilled, [](const WishPtr& wish) { return wish->fulfilled; });
  return unfulfilled;
}

bool Wishes::AnyStands() const {
  return std::ranges::any_of(wishes_, [](const WishPtr& wish) { return !wish->owner.empty(); });
}

HealthReport Wishes::Health() const {
  HealthReport whole;
  for (const AnnouncedPtr& announced : announcements_) {
    if (announced->report.error.ok()) continue;
    MergeHealth({.state = HealthReport::State::kStale,
                 .since = announced->unwell_since,
                 .last_error = Unshared(announced->report.error)},
                whole);
  }
  return whole;
}

absl::Status Wishes::Failed(const Wish& wish, const absl::Status& error) const {
  constexpr std::array kVerbs{"register", "deregister", "announce", "withdraw"};
  const std::vector<Service>& services = wish.services;
  return Annotate(error, Cat("cannot ", kVerbs.at(static_cast<size_t>(wish.kind)), " ",
                             services.size() == 1 ? Quote(services.front().name)
                                                  : Cat(services.size(), " services"),
                             wish.kind == Kind::kWithdraw ? " from pod " : " on pod ", pod_name_));
}

}  // namespace podreg::internal

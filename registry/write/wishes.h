// What a registry's callers want of the own pod, in the order of their calls, and what becomes of
// each wish. It does no waiting and sends nothing.
#pragma once

#include <chrono>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "podreg/registry/registry.h"
#include "registry/write/draft.h"

namespace podreg::internal {

struct Wish;
using WishPtr = std::shared_ptr<Wish>;

// One announcement, through all its updates.
struct Announced {
  std::string name{};
  std::string owner{};
  AnnouncementReport report{};
  std::chrono::system_clock::time_point unwell_since{};
  // Until it is first written, it replaces another writer's entry.
  bool takes_over = true;
  bool may_be_stored = false;
  WishPtr withdrawal{};
};
using AnnouncedPtr = std::shared_ptr<Announced>;

struct Wish {
  // The first two are one-shot, and the others stand until they are dropped.
  enum class Kind { kRegister, kDeregister, kAnnounce, kWithdraw };

  Kind kind = Kind::kRegister;
  std::vector<Service> services{};
  std::string owner{};
  // For kAnnounce.
  AnnouncedPtr announced{};
  // For kAnnounce: whether its call has returned OK. Until then, a refusal is that call's error.
  bool accepted = false;
  // For kDeregister: whether to say so if it removes what another process announces.
  bool warns = false;
  bool wanted = true;
  // Whether the pod was as wished when it was last seen.
  bool fulfilled = false;
  // A digest of its entry and the pod's status, when Recheck last found it so.
  std::optional<size_t> held_at{};
  // Of the last attempt.
  std::optional<absl::Status> outcome{};
};

// Not thread-safe, and neither are its wishes and announcements.
class Wishes {
 public:
  // `pod_name` is for messages.
  Wishes(std::vector<Dialect> dialects, std::string pod_name)
      : dialects_(std::move(dialects)), pod_name_(std::move(pod_name)) {}

  WishPtr Register(std::vector<Service> services);
  // It ends the announcements of that name.
  WishPtr Deregister(const Service& service);
  // For an announcement's first record, and for each update.
  WishPtr Announce(const AnnouncedPtr& announced, const Service& service);
  // Ends it, and gives its one withdrawal.
  WishPtr Withdraw(const AnnouncedPtr& announced);

  // Drafts those of `batch` that are still wanted, and settles any that cannot be met.
  PodPatch NextPatch(std::vector<WishPtr>& batch, const Object& pod);
  void Settle(const WishPtr& wish, const absl::Status& outcome);

  // Marks as unfulfilled what `pod`, which is null if it is gone, does not show. Returns whether
  // there was any.
  bool Recheck(const Object* pod);

  // Drops the withdrawals that are done. Until then, an entry that comes back is removed again.
  void ForgetWithdrawals();

  std::vector<WishPtr> Unfulfilled() const;
  bool empty() const { return wishes_.empty(); }
  bool AnyStands() const;
  HealthReport Health() const;

  // "cannot VERB WHAT on pod POD: ERROR"
  absl::Status Failed(const Wish& wish, const absl::Status& error) const;

 private:
  WishPtr Add(Wish wish);
  template <typename Predicate>
  void DropIf(const Predicate& predicate);
  absl::Status Apply(const Wish& wish, Draft& draft) const;
  void SettleAnnouncement(const WishPtr& wish, const absl::Status& outcome);
  void Supersede(const Wish& later);
  void End(const AnnouncedPtr& announced, AnnouncementReport::State state, const absl::Status& why);
  void WantWithdrawal(Announced& announced);

  const std::vector<Dialect> dialects_;
  const std::string pod_name_;
  std::vector<WishPtr> wishes_;
  // Those that are pending, registered or failed, in the order in which they were accepted.
  std::vector<AnnouncedPtr> announcements_;
};

}  // namespace podreg::internal

// One request or stream, over xDS or HTTP: the check that everything podregd shows goes through.
#pragma once

#include <optional>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "podreg/grpc/xds_server.h"
#include "registry/programs/callers/guard.h"
#include "registry/remote/protocol.h"

namespace podreg::daemon {

// Once it is admitted its rights stay the same, or it is refused for good. Thread-safe.
class Visit final : public XdsCaller {
 public:
  // `ip` is as RemoteHostOf gives it. The guard must outlive it.
  Visit(Guard& guard, std::string ip) : guard_(guard), ip_(std::move(ip)) {}

  Identity Identify() override;

  // The others are for a visit that has been admitted.

  // These two note what they refuse, or would. The second is for a request that gets whatever may
  // be shown under `keys`, in `namespaces` or with none in all: it refuses one that can get
  // nothing.
  absl::Status MayRead(const std::string& namespace_name, const std::string& service) override;
  absl::Status MayList(std::span<const std::string> namespaces, const internal::KeyNames& keys);

  // Empty if it sees everything.
  std::string confined_to() const;
  bool Sees(std::string_view namespace_name, std::string_view service) const;
  // As Index::States, without those that it does not see.
  std::vector<internal::StatePtr> StatesIn(const internal::Index& index,
                                           std::string_view name) const;
  // Equal for visits that see the same.
  std::string ViewKey() const;

  // As of the last Identify, for a reader of `namespaces`. Unset if nothing has changed since the
  // last call, or there is nothing to tell at the first.
  std::optional<internal::ReaderFacts> TakeNews(std::span<const std::string> namespaces);
  // Whether Identify would now end it, or TakeNews may give something.
  bool HasNews();

 private:
  absl::Status Decide(const std::optional<CallingPod>& pod, bool is_awaited)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  internal::Sight SightIn(std::span<const std::string> namespaces) const
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void ReportHidden(std::span<const std::string> namespaces, const internal::KeyNames& keys)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  // Gives OK if the guard only reports.
  absl::Status Refuse(const absl::Status& refusal) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  uint64_t PolicyRevision() const ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  Guard& guard_;
  const std::string ip_;
  const Deadline since_ = RealClock()->Now();

  mutable internal::Mutex mutex_;
  // Unset while no pod is known.
  std::optional<CallingPod> pod_ ABSL_GUARDED_BY(mutex_);
  // As Guard::ConfinementOf, also if the guard only reports.
  std::string held_to_ ABSL_GUARDED_BY(mutex_);
  absl::Status refusal_ ABSL_GUARDED_BY(mutex_);
  bool is_suspected_ ABSL_GUARDED_BY(mutex_) = false;
  // Digests of the refusals that have been counted.
  std::set<size_t> noted_ ABSL_GUARDED_BY(mutex_);
  internal::ReaderFacts told_ ABSL_GUARDED_BY(mutex_);
  std::optional<uint64_t> told_revision_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace podreg::daemon

// A registration that lasts as long as an object.
#pragma once

#include <memory>
#include <string_view>
#include <utility>

#include "absl/status/status.h"
#include "podreg/client/clock.h"
#include "podreg/registry/service.h"

namespace podreg {

struct AnnouncementReport {
  enum class State {
    // The entry is not as it should be, and the write is being retried.
    kPending,
    kRegistered,
    // Another writer took the entry over. Final.
    kReplaced,
    // By Withdraw, or by Deregister on the same registry. Final.
    kWithdrawn,
    // The pod is gone, or the entry can no longer be written to it. Final.
    kFailed,
  };

  State state = State::kPending;
  // Why it is not registered.
  absl::Status error{};
};

// The state's name in lower case, such as "pending".
std::string_view ToString(AnnouncementReport::State state);

// Thread-safe. It keeps alive what it needs, also after the registry is gone, and withdraws when it
// is destroyed or assigned to, so give it a name: a temporary withdraws at the end of its
// statement. An empty or moved-from one acts as if withdrawn.
class [[nodiscard]] Announcement {
 public:
  // What a backend implements. All functions have the contracts below, and must be thread-safe.
  class Source {
   public:
    virtual ~Source() = default;
    virtual AnnouncementReport report() const = 0;
    virtual absl::Status WaitUntilRegistered(Deadline deadline) const = 0;
    virtual absl::Status Withdraw() = 0;
    virtual absl::Status Update(const Service& service) = 0;
    // For the handle's destructor. Many may end in a row, so in an outage each need not wait anew.
    virtual absl::Status WithdrawAtEnd() { return Withdraw(); }
  };

  Announcement() = default;
  explicit Announcement(std::shared_ptr<Source> source) : source_(std::move(source)) {}
  Announcement(Announcement&& other) noexcept = default;
  Announcement& operator=(Announcement&& other) noexcept;
  ~Announcement();

  AnnouncementReport report() const;

  // Blocks while it is pending. OK if it is registered.
  absl::Status WaitUntilRegistered(Deadline deadline = kNoDeadline) const;

  // Changes anything but the name, in one step: readers get the difference, and no gap. It waits as
  // Announce does, and in an outage leaves the announcement pending. After a refusal the entry is
  // as it was. FailedPrecondition once the announcement has ended.
  absl::Status Update(const Service& service) const;

  // Removes the entry, unless another writer has taken it over. OK means that it is gone. After an
  // error, as when RegistryOptions::announce_timeout has passed, the registry goes on trying, and
  // this may be called again. Final.
  absl::Status Withdraw() const;

 private:
  std::shared_ptr<Source> source_;
};

}  // namespace podreg

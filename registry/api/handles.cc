// The handles that a registry gives out.
#include "client/base/guarded.h"
#include "client/base/strings.h"
#include "podreg/registry/registry.h"

namespace podreg {

Watcher& Watcher::operator=(Watcher&& other) noexcept {
  const Watcher replaced(std::exchange(source_, std::exchange(other.source_, nullptr)));
  return *this;
}

Watcher::~Watcher() {
  internal::Guarded("a watcher's Stop", [this] { Stop(); });
}

absl::StatusOr<Result> Watcher::Next(Deadline deadline) const {
  // The copy lets another thread destroy this handle as soon as Stop has returned.
  const std::shared_ptr<Source> source = source_;
  return source ? source->Next(deadline) : absl::CancelledError("the watcher is empty");
}

void Watcher::Stop() const {
  if (source_) source_->Stop();
}

Announcement& Announcement::operator=(Announcement&& other) noexcept {
  const Announcement replaced(std::exchange(source_, std::exchange(other.source_, nullptr)));
  return *this;
}

Announcement::~Announcement() {
  internal::Guarded("an announcement's Withdraw", [this] {
    const absl::Status status = source_ ? source_->WithdrawAtEnd() : absl::OkStatus();
    if (!status.ok()) Log(LogLevel::kWarning, internal::ToStd(status.message()));
  });
}

std::string_view ToString(AnnouncementReport::State state) {
  using enum AnnouncementReport::State;
  switch (state) {
    case kPending: return "pending";
    case kRegistered: return "registered";
    case kReplaced: return "replaced";
    case kWithdrawn: return "withdrawn";
    case kFailed: break;
  }
  return "failed";
}

AnnouncementReport Announcement::report() const {
  if (source_) return source_->report();
  return {.state = AnnouncementReport::State::kWithdrawn,
          .error = absl::CancelledError("the announcement is empty")};
}

absl::Status Announcement::WaitUntilRegistered(Deadline deadline) const {
  return source_ ? source_->WaitUntilRegistered(deadline) : report().error;
}

absl::Status Announcement::Update(const Service& service) const {
  return source_ ? source_->Update(service)
                 : absl::FailedPreconditionError("the announcement is empty");
}

absl::Status Announcement::Withdraw() const {
  return source_ ? source_->Withdraw() : absl::OkStatus();
}

}  // namespace podreg

// The handles of a writer's announcements.
#include "client/base/fork.h"
#include "client/base/status.h"
#include "registry/write/writer.h"

namespace podreg::internal {
namespace {

class Announcer final : public Announcement::Source {
 public:
  Announcer(std::shared_ptr<Writer> writer, const std::string& name)
      : writer_(std::move(writer)),
        announced_(std::make_shared<Announced>(Announced{.name = name, .owner = RandomId()})) {}

  AnnouncementReport report() const override { return writer_->Report(announced_, Deadline()); }

  absl::Status WaitUntilRegistered(Deadline deadline) const override {
    const AnnouncementReport last = writer_->Report(announced_, deadline);
    if (last.state != AnnouncementReport::State::kPending) return last.error;
    return absl::DeadlineExceededError(Cat("still pending: ", last.error.message()));
  }

  absl::Status Update(const Service& service) override {
    return origin_.forked() ? NotOurs() : writer_->Announce(announced_, service);
  }

  absl::Status Withdraw() override {
    return origin_.forked() ? NotOurs() : writer_->Withdraw(announced_, false);
  }

  absl::Status WithdrawAtEnd() override {
    return origin_.forked() ? absl::OkStatus() : writer_->Withdraw(announced_, true);
  }

 private:
  static absl::Status NotOurs() {
    return absl::FailedPreconditionError(
        "the announcement is that of the process that forked this one");
  }

  const Origin origin_;
  const std::shared_ptr<Writer> writer_;
  const AnnouncedPtr announced_;
};

}  // namespace

absl::StatusOr<Announcement> Announce(std::shared_ptr<Writer> writer, const Service& service) {
  // After a refusal, its destructor takes back whatever was written.
  Announcement announcement(MakeForkSafe<Announcer>(std::move(writer), service.name));
  PODREG_RETURN_IF_ERROR(announcement.Update(service));
  return announcement;
}

}  // namespace podreg::internal

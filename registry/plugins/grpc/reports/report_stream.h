// One client's stream of load reports.
#pragma once

#include <grpcpp/generic/async_generic_service.h>

#include <atomic>
#include <memory>
#include <optional>
#include <string>

#include "client/base/mutex.h"
#include "client/base/refusals.h"
#include "registry/plugins/grpc/catalog.h"
#include "registry/plugins/grpc/open_streams.h"
#include "registry/plugins/grpc/reports/load_report.h"

namespace podreg::internal {

class ReportStream;

struct SharedByReports {
  explicit SharedByReports(const Catalog& names) : catalog(names) {}

  // Its options must have a sink.
  const Catalog& catalog;
  // While it is false, clients are left to keep their counts.
  std::atomic<bool> is_counting = false;
  Refusals refusals;
  OpenStreams<ReportStream> streams;
};

// Thread-safe. Its maker adds it to the shared streams, and it removes itself.
class ReportStream final : public grpc::ServerGenericBidiReactor,
                           public std::enable_shared_from_this<ReportStream> {
 public:
  // `peer` is as PeerOf gives it.
  ReportStream(SharedByReports& shared, std::string peer);

  const std::string& peer() const { return peer_; }
  const std::string& host() const { return host_; }

  // Call it at the start, and then about twice a second.
  void Tick();

  void OnReadDone(bool ok) override;
  void OnWriteDone(bool ok) override;
  void OnCancel() override;
  void OnDone() override;

 private:
  // Reads, asks for reports or pauses them, or ends, as is due.
  void Advance() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  absl::Status Count(std::string_view bytes) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void AskForReports(Duration interval) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void End(const absl::Status& status) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  enum class Phase : uint8_t { kNew, kGreeted, kReporting, kPaused, kEnded };

  SharedByReports& shared_;
  const std::string peer_;
  const std::string host_;
  // Null if the server does not know its callers.
  const std::shared_ptr<XdsCaller> source_;
  grpc::ByteBuffer request_;
  Mutex mutex_;
  grpc::ByteBuffer response_ ABSL_GUARDED_BY(mutex_);
  // Each may be empty. The first is from its first report.
  std::string stated_namespace_ ABSL_GUARDED_BY(mutex_);
  std::string found_namespace_ ABSL_GUARDED_BY(mutex_);
  Phase phase_ ABSL_GUARDED_BY(mutex_) = Phase::kNew;
  bool is_reading_ ABSL_GUARDED_BY(mutex_) = false;
  // Until the next tick.
  int reads_left_ ABSL_GUARDED_BY(mutex_) = 0;
};

}  // namespace podreg::internal

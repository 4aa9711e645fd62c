#include "registry/programs/daemon/http_call.h"

#include "client/base/guarded.h"

namespace podreg::daemon {
namespace {

using internal::MutexLock;

constexpr size_t kBlockBytes = size_t{16} * 1024;

bool HasAlready(MHD_Connection* connection, const std::string& etag) {
  const char* tags = MHD_lookup_connection_value(connection, MHD_HEADER_KIND, "If-None-Match");
  if (tags == nullptr || etag.empty()) return false;
  // A tag is in quotes, so this finds it in a list, and after "W/".
  return std::string_view(tags) == "*" || std::string_view(tags).find(etag) != std::string::npos;
}

}  // namespace

void HttpCall::SetResponse(HttpResponse response) {
  const MutexLock lock(mutex_);
  if (end_) return;
  if (response.stream) stream_ = std::make_shared<EventStream>(std::exchange(response.stream, {}));
  response_ = std::move(response);
  Resume();
}

void HttpCall::Wake() {
  const MutexLock lock(mutex_);
  has_more_ = true;
  PullIfWanted();
}

void HttpCall::SendHeartbeatIfDue(Deadline now, bool hung_up) {
  const MutexLock lock(mutex_);
  if (hung_up) heartbeat_at_ = now;
  has_more_ |= now >= heartbeat_at_;
  PullIfWanted();
}

void HttpCall::End() {
  const MutexLock lock(mutex_);
  end_ = end_.value_or(MHD_CONTENT_READER_END_OF_STREAM);
  if (stream_) jobs_.Add([last = std::move(stream_)] {});
  Resume();
}

std::optional<HttpResponse> HttpCall::TakeResponseOrSuspend() {
  const MutexLock lock(mutex_);
  if (end_) return JsonError(MHD_HTTP_SERVICE_UNAVAILABLE, "podregd is stopping");
  if (!response_) Suspend();
  return std::exchange(response_, std::nullopt);
}

bool HttpCall::has_stream() {
  const MutexLock lock(mutex_);
  return stream_ != nullptr;
}

MHD_Result HttpCall::Send(HttpResponse response, bool with_stream) {
  if (!with_stream) End();
  const auto body = response.shared_body ? response.shared_body
                                         : std::make_shared<std::string>(std::move(response.body));
  MutexLock lock(mutex_);
  bytes_ = body;
  lock.Unlock();
  const auto read = [](void* call, uint64_t /*position*/, char* buffer, size_t room) {
    return static_cast<HttpCall*>(call)->Read(buffer, room);
  };
  MHD_Response* out = MHD_create_response_from_callback(
      with_stream ? MHD_SIZE_UNKNOWN : body->size(), kBlockBytes, read, this, nullptr);
  MHD_add_response_header(out, "Content-Type", response.content_type.c_str());
  MHD_add_response_header(out, "Cache-Control", response.etag.empty() ? "no-store" : "no-cache");
  if (!response.etag.empty()) MHD_add_response_header(out, "ETag", response.etag.c_str());
  // nginx would otherwise hold events back until its buffer is full.
  if (with_stream) MHD_add_response_header(out, "X-Accel-Buffering", "no");
  MHD_add_response_header(out, "X-Content-Type-Options", "nosniff");
  // Trusted types make the browser itself refuse to parse a string as markup.
  MHD_add_response_header(
      out, "Content-Security-Policy",
      "default-src 'none'; script-src 'unsafe-inline'; style-src 'unsafe-inline'; "
      "connect-src 'self'; img-src data:; require-trusted-types-for 'script'");
  const unsigned code =
      HasAlready(connection_, response.etag) ? MHD_HTTP_NOT_MODIFIED : response.code;
  if (code == MHD_HTTP_METHOD_NOT_ALLOWED) MHD_add_response_header(out, "Allow", "GET, HEAD");
  const MHD_Result result = MHD_queue_response(connection_, code, out);
  MHD_destroy_response(out);
  return result;
}

ssize_t HttpCall::Read(char* buffer, size_t room) {
  const MutexLock lock(mutex_);
  if (bytes_ && offset_ < bytes_->size()) {
    const size_t count = bytes_->copy(buffer, std::min(room, kBlockBytes), offset_);
    offset_ += count;
    return static_cast<ssize_t>(count);
  }
  if (end_) return *end_;
  bytes_ = nullptr;
  Suspend();
  return 0;
}

void HttpCall::Pull() {
  MutexLock lock(mutex_);
  const std::shared_ptr<EventStream> stream = stream_;
  has_more_ = false;
  lock.Unlock();
  if (!stream) return;
  auto part = internal::Guarded("an HTTP stream",
                                [&]() -> absl::StatusOr<StreamPart> { return (*stream)(); });
  const Deadline now = std::chrono::steady_clock::now();
  const MutexLock again(mutex_);
  pulling_ = false;
  if (!part.ok() || part->is_over) {
    end_ = part.ok() ? MHD_CONTENT_READER_END_OF_STREAM : MHD_CONTENT_READER_END_WITH_ERROR;
    return Resume();
  }
  has_more_ |= !part->bytes.empty() && !part->is_all;
  if (part->bytes.empty() && now >= heartbeat_at_) part->bytes = ":\n\n";
  if (!part->bytes.empty()) {
    bytes_ = std::make_shared<std::string>(std::move(part->bytes));
    offset_ = 0;
    sent_at_ = now;
    Resume();
  }
  heartbeat_at_ = After(part->heartbeat, sent_at_);
  PullIfWanted();
}

void HttpCall::Suspend() {
  MHD_suspend_connection(connection_);
  suspended_ = true;
  PullIfWanted();
}

void HttpCall::Resume() {
  if (std::exchange(suspended_, false)) MHD_resume_connection(connection_);
}

void HttpCall::PullIfWanted() {
  if (!suspended_ || !stream_ || !has_more_ || std::exchange(pulling_, true)) return;
  jobs_.Add([call = shared_from_this()] { call->Pull(); });
}

}  // namespace podreg::daemon

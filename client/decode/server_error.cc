#include "client/decode/server_error.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "client/base/json.h"
#include "client/base/status.h"
#include "client/decode/decoder.h"

namespace podreg::internal {
namespace {

// A 422's message can hold the whole object.
constexpr size_t kMaxMessageBytes = 600;
constexpr int64_t kMaxRetryAfterSeconds = 300;

absl::StatusCode CodeOf(int http_code) {
  using enum absl::StatusCode;
  switch (http_code) {
    case 400: return kInvalidArgument;
    case 401: return kUnauthenticated;
    case 403: return kPermissionDenied;
    case 404: return kNotFound;
    case 409: return kAborted;
    case 410: return kOutOfRange;
    case 429: return kResourceExhausted;
    case 500: return kInternal;
    case 408:
    case 504: return kDeadlineExceeded;
    default: return http_code >= 300 && http_code < 500 ? kFailedPrecondition : kUnavailable;
  }
}

std::string DescribePage(std::string_view page) {
  std::string description = "a web page, probably from a proxy";
  const std::string lower = absl::AsciiStrToLower(ToAbsl(page));
  constexpr std::string_view kTag = "<title>";
  if (size_t title = lower.find(kTag); title != std::string::npos) {
    title += kTag.size();
    description += ": " + Quote(page.substr(title, page.find('<', title) - title));
  }
  return description;
}

std::string MessageOf(std::string_view body) {
  if (body.starts_with(kProtobufMagic)) return ProtobufStatusMessage(body);
  body = ToStd(absl::StripAsciiWhitespace(ToAbsl(body)));
  if (body.starts_with('<')) return DescribePage(body);
  JsonParser parser;
  const auto status = parser.Parse(body);
  const std::string_view message = status.ok() ? Text(Member(**status, "message")) : "";
  return std::string(message.empty() ? body : message);
}

}  // namespace

absl::Status ServerError(int code, std::string_view message, int64_t retry_after_seconds) {
  if (message.empty()) message = code / 100 == 3 ? "a redirect, not followed" : "no message";
  absl::Status status(CodeOf(code),
                      Cat(Printable(message, kMaxMessageBytes), " (HTTP ", code, ")"));
  if (code == 429 || retry_after_seconds > 0) {
    SetRetryAfter(status, std::chrono::seconds(
                              std::clamp<int64_t>(retry_after_seconds, 1, kMaxRetryAfterSeconds)));
  }
  return status;
}

absl::Status HttpError(int code, std::string_view body, int64_t retry_after_seconds) {
  return ServerError(code, MessageOf(body), retry_after_seconds);
}

}  // namespace podreg::internal

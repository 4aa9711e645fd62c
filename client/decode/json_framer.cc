#include "client/decode/json_framer.h"

#include <algorithm>
#include <utility>

#include "client/base/status.h"
#include "client/decode/decoder.h"
#include "client/decode/limits.h"

namespace podreg::internal {

absl::Status JsonFramer::Feed(std::string_view bytes) {
  while (!bytes.empty()) {
    PODREG_RETURN_IF_ERROR(Step(bytes));
    if (piece().size() > kMaxObjectBytes) return ObjectTooLarge();
  }
  return absl::OkStatus();
}

absl::Status JsonFramer::Step(std::string_view& bytes) {
  if (depth_ == 0) {
    bytes.remove_prefix(std::min(bytes.find_first_not_of(" \t\r\n"), bytes.size()));
    if (bytes.empty()) return absl::OkStatus();
    if (bytes.front() != '{') return absl::DataLossError("the response is not a JSON object");
  }
  const auto matters = [this](char c) {
    if (std::exchange(escaped_, false)) return false;
    if (!in_string_) return c == '"' || c == '{' || c == '}' || c == '[' || c == ']';
    escaped_ = c == '\\';
    return c == '"';
  };
  size_t length = 0;
  while (length < bytes.size() && !matters(bytes[length])) ++length;
  piece().append(bytes.substr(0, length));
  bytes.remove_prefix(length);
  if (bytes.empty()) return absl::OkStatus();

  const char c = bytes.front();
  bytes.remove_prefix(1);
  if (c == '{' || c == '[') return Open(c);
  if (c == '"' && depth_ == 1) {
    if (in_string_) {
      under_key_ = !key_.empty() && std::string_view(envelope_).substr(string_start_) == key_;
    }
    string_start_ = envelope_.size() + 1;
  }
  piece() += c;
  if (c != '"') return Close();
  in_string_ = !in_string_;
  return absl::OkStatus();
}

absl::Status JsonFramer::Open(char bracket) {
  if (++depth_ > kMaxObjectDepth) {
    return absl::ResourceExhaustedError(
        Cat("an object is nested deeper than the limit of ", kMaxObjectDepth));
  }
  if (bracket == '{' && under_key_ && lifted_depth_ == 0) lifted_depth_ = depth_;
  piece() += bracket;
  return absl::OkStatus();
}

absl::Status JsonFramer::Close() {
  absl::Status status;
  if (depth_ == lifted_depth_) {
    status = on_lifted_(lifted_);
    lifted_.clear();
    lifted_depth_ = 0;
    // The placeholder keeps the envelope valid JSON.
    envelope_ += "{}";
  } else if (depth_ == 1) {
    status = on_envelope_(envelope_);
    envelope_.clear();
    under_key_ = false;
  }
  --depth_;
  return status;
}

}  // namespace podreg::internal

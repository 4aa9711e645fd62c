// Reading files, and text in the encodings that editors save.
#pragma once

#include <string>
#include <string_view>

#include "absl/status/statusor.h"

namespace podreg::internal {

inline constexpr size_t kMiB = size_t{1} << 20U;
inline constexpr size_t kMaxFileBytes = 16 * kMiB;

// Owns a file descriptor.
class Descriptor {
 public:
  explicit Descriptor(int fd = -1) : fd_(fd) {}
  Descriptor(const Descriptor&) = delete;
  Descriptor& operator=(const Descriptor&) = delete;
  ~Descriptor() { Reset(); }

  int get() const { return fd_; }
  void Reset(int fd = -1);

 private:
  int fd_;
};

// Both refuse more than kMaxFileBytes. Every error is InvalidArgument and names the file.
absl::StatusOr<std::string> ReadFile(const std::string& path);
absl::StatusOr<std::string> ReadToEnd(int fd, std::string_view name);

// UTF-8 or UTF-16, with or without a byte-order mark, as UTF-8 with "\n" for every line end.
absl::StatusOr<std::string> DecodeText(std::string_view bytes);

}  // namespace podreg::internal
